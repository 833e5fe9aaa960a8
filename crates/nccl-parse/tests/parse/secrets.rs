//! What is masked, and what is left alone. All secrets here are made up.

use nccl_parse::secrets::{mask, mask_command, mask_value, mask_variable};

#[test]
fn secrets_in_text_are_masked() {
    for (text, expected) in [
        ("env HF_TOKEN=abc run", "env HF_TOKEN=*** run"),
        (
            "GITHUB_PAT=abc MYSQL_PWD=abc PGPASSWORD=é",
            "GITHUB_PAT=*** MYSQL_PWD=*** PGPASSWORD=***",
        ),
        ("ALL,WANDB_API_KEY=a,b,NCCL_DEBUG=INFO", "ALL,WANDB_API_KEY=***,NCCL_DEBUG=INFO"),
        ("password = \"a \\\" b\" next", "password = *** next"),
        ("TOKEN_2='a b' SECRET=a\\ b next", "TOKEN_2=*** SECRET=*** next"),
        ("SECRET=\"never closed", "SECRET=***"),
        ("-x 'PASSWORD=a b' next", "-x 'PASSWORD=***' next"),
        ("'TOKEN=*** SECRET=abc'", "'TOKEN=*** SECRET=***"),
        ("run --token abc --api-key=abc -g 8", "run --token *** --api-key=*** -g 8"),
        ("['--token', 'abc', '-g']", "['--token', *** '-g']"),
        ("{\"accessKey\": \"abc\", \"n\": 1}", "{\"accessKey\": *** \"n\": 1}"),
        ("Authorization: Basic abc next", "Authorization: *** next"),
        ("sent Bearer abcdefgh1", "sent Bearer ***"),
        ("API_TOKENS=a,b", "API_TOKENS=***"),
        ("NCCL_X_TOKEN set by environment to a b", "NCCL_X_TOKEN set by environment to ***"),
        ("https://h/o?X-Amz-Signature=abc&part=2", "https://h/o?X-Amz-Signature=***&part=2"),
        ("via https://me:a@b@h:80/x", "via https://***@h:80/x"),
        ("https://abc@h/x", "https://***@h/x"),
        ("redis://:abc@h", "redis://***@h"),
        ("s3://me:a/b+c=@h", "s3://***@h"),
        ("HCA=mlx5_0:1,PROXY=me:a,b@h:80", "HCA=mlx5_0:1,PROXY=***@h:80"),
        ("cut at https://me:ab", "cut at https://***"),
        ("bad login hf_abcdefghijklmnopqrstuvwx.", "bad login ***."),
    ] {
        assert_eq!(mask(text), expected);
        assert_eq!(mask(expected), expected, "masked twice");
    }
}

#[test]
fn harmless_text_stays() {
    for text in [
        "NCCL_IB_PKEY=0x7fff NCCL_PAT_ENABLE=2 RCCL_ENABLE_PAT=1 NCCL_ALGO=PAT",
        "PATH=/bin:/opt/node@18/bin PWD=/home/me LD_LIBRARY_PATH=/lib",
        "OFI_NCCL_MR_KEY_SIZE=4 NCCL_PROXY_DUMP_SIGNAL=10 TOKENIZERS_PARALLELISM=no",
        "--max-tokens 5 --train_tokens=3e11 --tokenizer gpt2 --token-file t.txt",
        "--no-auth ./run --use-auth-token --fast",
        "pkey=65535 fifoRkey=0x1 no such key: 3, token expired",
        "auth-1: Test CUDA failure common.cu:1 'out of memory'",
        "nvcr.io/pytorch:24.01@sha256:0123 http://h:80/a@b tcp://h:29500",
        "task-0123456789abcdef0123 hf_home",
    ] {
        assert_eq!(mask(text), text);
    }
}

#[test]
fn a_whole_value_or_argument_is_masked_with_its_blanks() {
    assert_eq!(mask_value("NCCL_NET_TOKEN", "a b"), "***");
    assert_eq!(mask_variable("NCCL_NET_TOKEN=a b"), "NCCL_NET_TOKEN=***");
    assert_eq!(mask_variable("OTHER=a"), "OTHER=***");
    assert_eq!(mask_variable("UCX_TLS=rc,sm"), "UCX_TLS=rc,sm");
    let command = ["--password", "-a b", "--secret=a b", "-x", "HF_TOKEN", "run --token a -g 8"];
    assert_eq!(
        mask_command(&command.map(String::from)),
        ["--password", "***", "--secret=***", "-x", "HF_TOKEN", "run --token *** -g 8"]
    );
}
