//! What the name of a setting or an option says about its value.
//!
//! Names are judged by their words, so that `NCCL_IB_PKEY` is no key and `PATH` no personal access
//! token (PAT).

use std::sync::LazyLock;

use regex::Regex;

use crate::text::pattern::pattern;

/// These mean a secret at the end of any word, as in `PGPASSWORD`.
const ENDINGS: [&str; 15] = [
    "token",
    "secret",
    "secrets",
    "password",
    "passwords",
    "passwd",
    "passphrase",
    "credential",
    "credentials",
    "authorization",
    "apikey",
    "accesskey",
    "authkey",
    "privatekey",
    "secretkey",
];
/// These do only as whole words.
const WORDS: [&str; 9] =
    ["key", "keys", "pass", "auth", "creds", "cookie", "jwt", "sig", "signature"];
/// These do only as the last of several words: `GITHUB_PAT`, but not `NCCL_PAT_ENABLE` or `PWD`.
const LAST_WORDS: [&str; 2] = ["pat", "pwd"];
/// A name that ends in one of these tells about a secret, as `OFI_NCCL_MR_KEY_SIZE` does.
const PROPERTIES: [&str; 8] = ["size", "length", "count", "timeout", "file", "path", "dir", "type"];
/// The values of a switch.
const SWITCHES: [&str; 5] = ["", "0", "1", "true", "false"];

/// How the names begin of the settings of NCCL, and of the GPU, network and MPI layers around it.
const FAMILIES: [&str; 31] = [
    "NCCL_",
    "RCCL_",
    "TORCH_NCCL_",
    "MSCCL_",
    "MSCCLPP_",
    "NPKIT_",
    "NVSHMEM_",
    "GLOO_",
    "CUDA_",
    "NVIDIA_VISIBLE_",
    "HIP_",
    "HSA_",
    "ROCR_",
    "GPU_MAX_",
    "UCX_",
    "UCC_",
    "FI_",
    "OFI_",
    "SHARP_",
    "HCOLL_",
    "MLX5_",
    "IBV_",
    "RDMAV_",
    "PSM3_",
    "OMPI_",
    "PMIX_",
    "MPICH_",
    "I_MPI_",
    "MV2_",
    "OMP_",
    "GDRCOPY_",
];

pub(super) fn tunes_communication(name: &str) -> bool {
    FAMILIES.iter().any(|family| name.starts_with(family))
}

/// False if no name in `text` can be a secret's. Most text is passed after this one search.
pub(super) fn may_occur_in(text: &str) -> bool {
    static ANY: LazyLock<Regex> = LazyLock::new(|| {
        let words = [&ENDINGS[..], &WORDS, &LAST_WORDS].concat();
        pattern(&words.join("|"))
    });
    // A pattern that ignores case would have too many spellings for the vectorised search.
    ANY.is_match(&text.to_ascii_lowercase())
}

/// Whether a setting or option of this name and value holds a secret.
pub(super) fn is_secret(name: &str, value: &str) -> bool {
    if SWITCHES.iter().any(|switch| value.eq_ignore_ascii_case(switch)) {
        return false;
    }
    let words = words_of(name);
    let Some(last) = words.last().map(String::as_str) else { return false };
    // An option like `--no-auth` takes no value.
    if PROPERTIES.contains(&last) || name.starts_with("--no-") {
        return false;
    }
    // A language model's tokens are counted.
    let lists_tokens = last == "tokens" && !is_amount(value);
    lists_tokens || ends_like_a_secret(&words) || words.iter().any(|word| is_secret_word(word))
}

/// Whether `NAME: …` announces a secret. Prose (`no such key: 3`) and hosts (`auth-1: …`) do not.
pub(super) fn is_heading(name: &str) -> bool {
    let words = words_of(name);
    let is_prose = WORDS.contains(&name);
    !is_prose && ends_like_a_secret(&words)
}

fn ends_like_a_secret(words: &[String]) -> bool {
    match words {
        [] => false,
        [only] => is_secret_word(only),
        [.., last] => is_secret_word(last) || LAST_WORDS.contains(&last.as_str()),
    }
}

fn is_secret_word(word: &str) -> bool {
    let word = word.trim_end_matches(|c: char| c.is_ascii_digit());
    WORDS.contains(&word) || ENDINGS.iter().any(|ending| word.ends_with(ending))
}

/// Such as `5`, `3e11` or `10B`.
fn is_amount(value: &str) -> bool {
    value.trim_end_matches(['k', 'K', 'M', 'B', 'T']).parse::<f64>().is_ok()
}

/// The words of `HF_TOKEN`, `--api-key` or `accessKey`, in lower case.
fn words_of(name: &str) -> Vec<String> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| pattern("[A-Z]+[a-z0-9]*|[a-z0-9]+"));
    WORD.find_iter(name).map(|word| word.as_str().to_ascii_lowercase()).collect()
}
