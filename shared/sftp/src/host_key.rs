//! Opens an SSH connection to a server that proves that it has a pinned host key.

use std::sync::Arc;

use russh::client::{self, Config, Handle, Handler};
use russh::keys::{Algorithm, HashAlg, PublicKeyOrCertificate};
use russh::{AlgorithmKind, Preferred, cipher, kex};
use snowchute_config::SftpSource;

use crate::error::{SftpError, SftpResult};

/// AES-GCM is first, because with hardware support it is several times as fast as the library's default.
const CIPHERS: [cipher::Name; 5] =
    [cipher::AES_256_GCM, cipher::CHACHA20_POLY1305, cipher::AES_256_CTR, cipher::AES_192_CTR, cipher::AES_128_CTR];
/// The library does not offer these by default, and servers that are restricted to FIPS algorithms may have no others.
const FIPS_KEY_EXCHANGES: [kex::Name; 4] =
    [kex::ECDH_SHA2_NISTP256, kex::ECDH_SHA2_NISTP384, kex::ECDH_SHA2_NISTP521, kex::DH_G16_SHA512];
/// The server may send this much before it waits for an acknowledgement, which bounds throughput at high latency.
const WINDOW_BYTES: u32 = 32 << 20;

pub struct HostKeyVerifier {
    fingerprints: Vec<String>,
}

#[derive(Debug)]
pub enum HandshakeError {
    UnknownKey { algorithm: Algorithm, fingerprint: String },
    Protocol(russh::Error),
}

impl From<russh::Error> for HandshakeError {
    fn from(error: russh::Error) -> Self {
        Self::Protocol(error)
    }
}

impl Handler for HostKeyVerifier {
    type Error = HandshakeError;

    async fn check_server_key(&mut self, presented: &PublicKeyOrCertificate) -> Result<bool, HandshakeError> {
        let PublicKeyOrCertificate::PublicKey { key, .. } = presented else { return Ok(false) };
        let fingerprint = key.fingerprint(HashAlg::Sha256).to_string();
        match self.fingerprints.contains(&fingerprint) {
            true => Ok(true),
            false => Err(HandshakeError::UnknownKey { algorithm: key.algorithm(), fingerprint }),
        }
    }
}

/// A server has one host key of each type and presents one per connection, and a fingerprint does not reveal its type.
/// The types are therefore tried in turn. No credential is sent to a server before its key has matched.
pub async fn connect_to_pinned_host(source: &SftpSource) -> SftpResult<Handle<HostKeyVerifier>> {
    let (mut algorithms, mut unknown_keys) = (Preferred::DEFAULT.key.to_vec(), Vec::new());
    while !algorithms.is_empty() {
        let verifier = HostKeyVerifier { fingerprints: source.auth.get_fingerprints().to_vec() };
        match client::connect(build_config(&algorithms), (source.host.as_str(), source.port), verifier).await {
            Ok(handle) => return Ok(handle),
            Err(HandshakeError::UnknownKey { algorithm, fingerprint }) => {
                unknown_keys.push(format!("{fingerprint} ({algorithm})"));
                let is_same_type = |other: &mut Algorithm| {
                    *other == algorithm || (other.clone().is_rsa() && algorithm.clone().is_rsa())
                };
                if algorithms.extract_if(.., is_same_type).count() == 0 {
                    break;
                }
            }
            Err(HandshakeError::Protocol(russh::Error::NoCommonAlgo { kind: AlgorithmKind::Key, .. }))
                if !unknown_keys.is_empty() =>
            {
                break;
            }
            Err(HandshakeError::Protocol(error)) => return Err(error.into()),
        }
    }
    Err(SftpError::new_fatal(format!(
        "no host key of the server matches `fetch.auth.ssh.host_key`, so no credential was sent. It presented {}. \
         Either its key has changed, or another host is impersonating it; confirm the fingerprint with its operator \
         before you update `host_key`",
        unknown_keys.join(" and ")
    )))
}

fn build_config(host_key_algorithms: &[Algorithm]) -> Arc<Config> {
    let mut config = Config::default();
    config.preferred.key = host_key_algorithms.to_vec().into();
    let key_exchanges = config.preferred.kex.to_mut();
    // They precede group exchange, which fails if the server's groups have fewer than 3,072 bits.
    let index = key_exchanges.iter().position(|name| *name == kex::DH_GEX_SHA256).unwrap_or(0);
    key_exchanges.splice(index..index, FIPS_KEY_EXCHANGES);
    config.preferred.cipher = CIPHERS.to_vec().into();
    (config.window_size, config.maximum_packet_size, config.nodelay) = (WINDOW_BYTES, u16::MAX.into(), true);
    Arc::new(config)
}
