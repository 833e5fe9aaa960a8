"""Microsoft's emulator of Azure Blob Storage."""

from base64 import b64encode
from datetime import datetime, timedelta, timezone

from azure.storage.blob import ContainerClient, LinearRetry, generate_container_sas

from tests.support.loopback import HOST, Cloud, find_program, free_ports, launch, when_ready

ACCOUNT, KEY = "dummy", b64encode(b"dummy-secret").decode()
CONTAINER = "test"


class Azurite(Cloud):
    bucket = f"az://{CONTAINER}"

    def __init__(self):
        [self.port] = free_ports(1)
        self.wrong_secrets = {"azure_storage_account_key": b64encode(b"wrong-secret").decode()}
        self._command = [
            find_program("azurite-blob", "Azurite"),
            *("--blobHost", HOST, "--blobPort", str(self.port), "--inMemoryPersistence"),
            *("--disableTelemetry", "--silent"),
            # Microsoft's client is newer than the emulator.
            "--skipApiVersionCheck",
        ]
        credential = {"account_name": ACCOUNT, "account_key": KEY}
        endpoint = self.options["azure_storage_endpoint"]
        # By default it waits 15 seconds after finding that the server closed an idle connection.
        retries = LinearRetry(backoff=0, random_jitter_range=0)
        self._blobs = ContainerClient(
            endpoint, CONTAINER, credential, retry_policy=retries, use_env_settings=False
        )

    def options_at(self, port, **more):
        return {
            "azure_storage_account_name": ACCOUNT,
            "azure_storage_account_key": KEY,
            "azure_storage_endpoint": f"http://{HOST}:{port}/{ACCOUNT}",
            **more,
        }

    def signed_options(self, rights, port=None):
        """With a shared access signature in place of the key. `rl` gives reading and listing."""
        expiry = datetime.now(timezone.utc) + timedelta(hours=1)
        signature = generate_container_sas(
            ACCOUNT, CONTAINER, KEY, permission=rights, expiry=expiry
        )
        options = self.options_at(port or self.port, azure_storage_sas_key=signature)
        del options["azure_storage_account_key"]
        return options

    def start(self):
        self._process = launch(self._command, {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{KEY}"})
        when_ready(self._process, self.port, self._blobs.create_container)

    def stop(self):
        self._process.kill()
        self._process.wait()

    def put(self, url, content):
        self._blobs.upload_blob(url.removeprefix(f"{self.bucket}/"), content, overwrite=True)

    def everything(self, url):
        prefix = f"{url}/".removeprefix(f"{self.bucket}/")
        names = self._blobs.list_blob_names(name_starts_with=prefix)
        return {name: self._blobs.download_blob(name).readall() for name in names}
