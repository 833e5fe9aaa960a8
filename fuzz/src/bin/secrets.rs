//! The masking of secrets. Whatever text follows one, it must not show.
#![no_main]

use nccl_fuzz::{pick, text_target};
use nccl_parse::secrets::{mask, mask_command, mask_variable};

const SECRET: &str = "hunter2";
const OPENINGS: [&str; 4] =
    ["HF_TOKEN=", "--password ", "\"api_key\": \"", "Authorization: Basic "];

text_target!(|text: &str| {
    if text.contains(SECRET) {
        return;
    }
    let opening = pick(text.as_bytes(), &OPENINGS);
    assert!(!mask(&format!("{opening}{SECRET} {text}")).contains(SECRET));
    assert!(!mask_variable(&format!("NCCL_TOKEN={SECRET}{text}")).contains(SECRET));
    drop(mask_variable(text));

    let mut command: Vec<String> = text.lines().map(str::to_owned).collect();
    command.extend(["--password".to_owned(), SECRET.to_owned()]);
    let masked = mask_command(&command);
    assert_eq!(masked.len(), command.len());
    assert!(!masked.iter().any(|argument| argument.contains(SECRET)));
});
