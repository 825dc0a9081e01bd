//! Reads a connection's private key, and decrypts it if necessary.

use std::io::IsTerminal;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use pkcs8::EncryptedPrivateKeyInfoRef;
use snowchute_core::{Result, Secret};

use super::files::read_variable;
use super::settings::ConnectionSettings;

const FILE_KEYS: [&str; 2] = ["private_key_file", "private_key_path"];
const TEXT_KEY: &str = "private_key_raw";
const PASSPHRASE_KEYS: [&str; 2] = ["private_key_file_pwd", "private_key_passphrase"];
const PASSPHRASE_VARIABLE: &str = "PRIVATE_KEY_PASSPHRASE";

pub fn has_private_key(settings: &ConnectionSettings) -> bool {
    settings.find_value(&FILE_KEYS).is_some() || settings.get_value(TEXT_KEY).is_some()
}

/// Returns the key unencrypted, in PEM format. It may be stored as PEM, or as the Base64 of PKCS #8.
pub fn read_private_key(settings: &ConnectionSettings) -> Result<Secret> {
    let text = match settings.read_referenced_file(&FILE_KEYS)? {
        Some(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
        None => settings.get_value(TEXT_KEY).ok_or_else(|| settings.build_error("set `private_key_file`"))?,
    };
    let (label, der) = decode_pem(&text).ok_or_else(|| {
        settings.build_error("the private key is not in PKCS #8 PEM format; `openssl pkcs8 -topk8` converts it")
    })?;
    if label.contains("PUBLIC") {
        return Err(settings.build_error("`private_key_file` contains a public key; use the private key's file"));
    }
    let Ok(encrypted_key) = EncryptedPrivateKeyInfoRef::try_from(der.as_slice()) else {
        return match label.starts_with("ENCRYPTED") {
            true => Err(settings.build_error(
                "the private key has an unsupported encryption; `openssl pkcs8 -topk8 -v2 aes256` converts it",
            )),
            false => Ok(encode_pem(label, &der)),
        };
    };
    let key = encrypted_key.decrypt(read_passphrase(settings)?.expose_secret()).map_err(|_| {
        settings.build_error(format_args!(
            "cannot decrypt the private key; check {PASSPHRASE_VARIABLE} and `private_key_file_pwd`"
        ))
    })?;
    Ok(encode_pem("PRIVATE KEY", key.as_bytes()))
}

fn read_passphrase(settings: &ConnectionSettings) -> Result<Secret> {
    let prompt = || {
        let prompt = dialoguer::Password::new().with_prompt("Passphrase of the private key");
        std::io::stdin().is_terminal().then(|| prompt.interact().ok())?
    };
    let passphrase = read_variable(PASSPHRASE_VARIABLE).or_else(|| settings.find_value(&PASSPHRASE_KEYS));
    passphrase.or_else(prompt).map(Secret::new).ok_or_else(|| {
        settings.build_error(format_args!(
            "the private key is encrypted; set {PASSPHRASE_VARIABLE} or `private_key_file_pwd` to its passphrase"
        ))
    })
}

/// Returns the label and content of the first PEM block. Accepts any line length, as a pasted key may have.
fn decode_pem(text: &str) -> Option<(&str, Vec<u8>)> {
    let (label, content) = match text.split_once("-----BEGIN ") {
        Some((_, block)) => block.split_once("-----END")?.0.split_once("-----")?,
        None => ("PRIVATE KEY", text),
    };
    Some((label, BASE64_STANDARD.decode(String::from_iter(content.split_whitespace())).ok()?))
}

fn encode_pem(label: &str, der: &[u8]) -> Secret {
    Secret::new(format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", BASE64_STANDARD.encode(der)))
}
