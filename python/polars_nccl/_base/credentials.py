"""Credential providers and AWS profiles, in the form in which Rust asks for them.

Rust decides which identity counts, keeps the credentials, and asks again before they expire.
"""

from __future__ import annotations

import shlex
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Literal

from polars_nccl._base.errors import ArgumentTypeError, InputError, StorageError
from polars_nccl._base.extras import need
from polars_nccl._base.lazy import pl
from polars_nccl._base.text import printable

Credentials = tuple[dict[str, str], float | None]
"""Keys or a token by name, and their expiry in seconds since 1970."""
Provider = Callable[[], tuple[Mapping[str, str | None], float | None]]
ProviderChoice = Provider | Literal["auto"] | None
"""What Polars takes as `credential_provider`."""
Relayed = Callable[[Callable[[object], None], Sequence[object]], None]
"""A function as Rust calls it, on a new thread: with a way to reply, and the arguments."""

# Without one of these boto3 would pass the profile over, and ask the machine for its role.
_LOGIN_SETTINGS = {
    "aws_access_key_id",
    "credential_process",
    "login_session",
    "role_arn",
    "sso_session",
    "sso_start_url",
}
# Tools that write temporary keys into ~/.aws/credentials replace them, and give boto3 no expiry.
_REREAD_SECONDS = 120
# So long before credentials expire, Rust asks for new ones.
_RENEWAL_SECONDS = 300


@dataclass(frozen=True, kw_only=True)
class Profile:
    """What an AWS profile says about S3."""

    endpoint: str | None = None
    region: str | None = None
    provider: Relayed | None = None


def relayed(function: Callable[..., object], *first_arguments: object) -> Relayed:
    """Makes a function reply with what it returns or raises."""

    def relay(reply: Callable[[object], None], arguments: Sequence[object]) -> None:
        try:
            reply(function(*first_arguments, *arguments))
        except BaseException as error:
            reply(error)

    return relay


def checked(choice: ProviderChoice) -> Relayed | None:
    """The user's provider, if there is one, with a plain message for each way that it can fail."""
    if callable(choice):
        return relayed(_renewed, choice)
    if choice not in ("auto", None):
        # It is not shown, as it may be the keys themselves.
        raise ArgumentTypeError('credential_provider must be a function, "auto" or None')
    return None


def profile_reader(choice: ProviderChoice, option_names: Collection[str]) -> Relayed | None:
    """As in Polars, a provider or `None` shuts out the profiles that nobody passed."""
    if callable(choice) and isinstance(choice, pl.CredentialProviderAWS):
        return relayed(_profile_of, choice)
    is_named = any(name.lower() in ("profile", "aws_profile") for name in option_names)
    return relayed(_read_profile) if is_named or choice == "auto" else None


def _renewed(provider: Provider) -> Credentials:
    fields, expiry = _ask(provider)
    # Polars' own providers would give the same answer until its very last second.
    forget = getattr(provider, "clear_cached_credentials", None)
    if forget and expiry is not None and expiry < time.time() + _RENEWAL_SECONDS:
        forget()
        return _ask(provider)
    return fields, expiry


def _ask(provider: Provider) -> Credentials:
    try:
        answer = provider()
    except (Exception, SystemExit) as error:
        raise StorageError(f"the credential provider raised {_described(error)}") from None
    match answer:
        case (Mapping() as fields, int() | float() | None as expiry):
            given = {name: value for name, value in fields.items() if value is not None}
            if all(isinstance(text, str) for text in [*given, *given.values()]):
                return given, expiry
    raise StorageError(
        "the credential provider must return a dict of strings, and their expiry in seconds since "
        "1970 or None"
    )


def _profile_of(provider: pl.CredentialProviderAWS, name: str | None) -> Profile:
    """Polars lets this class of provider bring its profile's endpoint and region."""
    profile = _read_profile(provider.profile_name or name)
    return Profile(endpoint=profile.endpoint, region=provider.region_name or profile.region)


def _read_profile(name: str | None) -> Profile:
    """`None` stands for the default profile, which nobody has asked for and may be missing."""
    if name is None and find_spec("boto3") is None:
        return Profile()
    need("boto3", "aws", purpose=f"the AWS profile {name!r}")
    from botocore.configprovider import ConfiguredEndpointProvider
    from botocore.exceptions import BotoCoreError
    from botocore.session import Session

    try:
        configuration = Session().full_config
        profiles = configuration["profiles"]
        if name is not None and name not in profiles:
            known = printable(", ".join(sorted(profiles))) or "none"
            raise InputError(f"there is no AWS profile {name!r}; the profiles are: {known}")
        name = name or "default"
        settings = profiles.get(name, {})
        endpoint = ConfiguredEndpointProvider(configuration, settings, "s3", environ={}).provide()
    except BotoCoreError as error:
        raise InputError(f"the AWS profiles cannot be read: {printable(str(error))}") from None
    has_login = not _LOGIN_SETTINGS.isdisjoint(settings)
    provider = relayed(_log_in, name) if has_login else None
    return Profile(endpoint=endpoint, region=settings.get("region"), provider=provider)


def _log_in(profile: str) -> Credentials:
    """The profile's credentials as they are now.

    `pl.CredentialProviderAWS` would not do: it reads key, secret and token one by one, and boto3
    renews credentials that last 15 minutes or less at each reading.
    """
    import boto3
    from botocore.exceptions import SSOError, TokenRetrievalError

    try:
        credentials = boto3.Session(profile_name=profile).get_credentials()
        keys = credentials.get_frozen_credentials()
    except (SSOError, TokenRetrievalError):
        raise StorageError(
            f"the single sign-on of the AWS profile {profile!r} is missing or has expired; "
            f"run: aws sso login --profile {shlex.quote(profile)}"
        ) from None
    except Exception as error:
        reason = f"the AWS profile {profile!r} could not log in: {_described(error)}"
        raise StorageError(reason) from None
    fields = {"aws_access_key_id": keys.access_key, "aws_secret_access_key": keys.secret_key}
    if keys.token:
        fields["aws_session_token"] = keys.token
    # boto3 has no public name for it.
    if expiry := getattr(credentials, "_expiry_time", None):
        return fields, expiry.timestamp()
    if keys.token and credentials.method == "shared-credentials-file":
        return fields, time.time() + _REREAD_SECONDS
    return fields, None


def _described(error: BaseException) -> str:
    return printable(f"{type(error).__name__}: {error}".strip())
