//! Connects to PostgreSQL as libpq would: its variables, its password file, its TLS modes.

use std::error::Error;
use std::path::Path;
use std::sync::Arc;

use postgres::config::SslMode;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{CertificateError, DigitallySignedStruct, RootCertStore, SignatureScheme};

use crate::resource::database::server::CONNECT_LIMIT;
use crate::wiring::url::DatabaseUrl;
use crate::{Context, Vars};

const SOCKET_DIRS: [&str; 2] = ["/var/run/postgresql", "/tmp"];

/// Connection parameters, by the names of libpq's variables, so that the dump tools get the very same.
pub struct Parameters(pub Vars);

impl Parameters {
    pub fn of(url: &DatabaseUrl, cx: &Context) -> Self {
        let asks_for_tls = url
            .option(&["ssl"])
            .filter(|ssl| !["false", "0", "disable"].contains(ssl))
            .map(|_| "require");
        let mode = url
            .option(&["sslmode"])
            .or(asks_for_tls)
            .map(|mode| mode.replace("no-verify", "require"));
        let given = [
            ("PGHOST", url.host.clone()),
            ("PGPORT", url.port.map(|port| port.to_string())),
            ("PGUSER", url.user.clone()),
            ("PGPASSWORD", url.password.clone()),
            ("PGSSLMODE", mode),
            (
                "PGSSLROOTCERT",
                url.option(&["sslrootcert"]).map(Into::into),
            ),
            ("PGSSLCERT", url.option(&["sslcert"]).map(Into::into)),
            ("PGSSLKEY", url.option(&["sslkey"]).map(Into::into)),
        ];
        let mut vars = Vars::new();
        for (name, in_url) in given {
            if let Some(value) = in_url {
                vars.insert(name.into(), value);
            } else if let Some(value) = cx.var(name) {
                vars.insert(name.into(), value.to_string_lossy().into());
            }
        }
        if let Some(default_roots) = cx.home().map(|home| home.join(".postgresql/root.crt"))
            && default_roots.exists()
        {
            vars.entry("PGSSLROOTCERT".into())
                .or_insert_with(|| default_roots.to_string_lossy().into());
        }
        let port = vars
            .entry("PGPORT".into())
            .or_insert_with(|| "5432".into())
            .clone();
        let has_socket = |dir: &&str| Path::new(dir).join(format!(".s.PGSQL.{port}")).exists();
        vars.entry("PGHOST".into()).or_insert_with(|| {
            SOCKET_DIRS
                .into_iter()
                .find(has_socket)
                .unwrap_or("localhost")
                .into()
        });
        vars.entry("PGUSER".into())
            .or_insert_with(|| whoami::username().unwrap_or_default());
        if !vars.contains_key("PGPASSWORD")
            && let Some(password) = stored_password(&vars, &url.database, cx)
        {
            vars.insert("PGPASSWORD".into(), password);
        }
        Self(vars)
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn connect(&self, database: &str) -> Result<postgres::Client, Box<dyn Error>> {
        let mut config = postgres::Config::new();
        config
            .host(&self.0["PGHOST"])
            .port(self.0["PGPORT"].parse()?)
            .user(&self.0["PGUSER"])
            .dbname(database);
        config
            .application_name("ramet")
            .connect_timeout(CONNECT_LIMIT);
        if let Some(password) = self.get("PGPASSWORD") {
            config.password(password);
        }
        let mode = self.get("PGSSLMODE").unwrap_or("prefer");
        config.ssl_mode(match mode {
            _ if self.0["PGHOST"].starts_with('/') => SslMode::Disable,
            "disable" => SslMode::Disable,
            "allow" | "prefer" => SslMode::Prefer,
            "require" | "verify-ca" | "verify-full" => SslMode::Require,
            other => return Err(format!("`{other}` is not an sslmode").into()),
        });
        let tls = tokio_postgres_rustls::MakeRustlsConnect::new(self.tls(mode)?);
        Ok(config.connect(tls)?)
    }

    fn tls(&self, mode: &str) -> Result<rustls::ClientConfig, Box<dyn Error>> {
        let crypto = crate::sys::tls::crypto();
        let root_file = self.get("PGSSLROOTCERT");
        let chain = if mode.starts_with("verify") || (mode == "require" && root_file.is_some()) {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(match root_file.filter(|file| *file != "system") {
                Some(file) => CertificateDer::pem_file_iter(file)?.collect::<Result<_, _>>()?,
                None => rustls_native_certs::load_native_certs().certs,
            });
            Some(
                WebPkiServerVerifier::builder_with_provider(roots.into(), crypto.clone())
                    .build()?,
            )
        } else {
            None
        };
        let verifier = Arc::new(Verifier {
            chain,
            checks_name: mode == "verify-full",
            crypto: crypto.clone(),
        });
        let config = rustls::ClientConfig::builder_with_provider(crypto)
            .with_safe_default_protocol_versions()?;
        let config = config
            .dangerous()
            .with_custom_certificate_verifier(verifier);
        Ok(match self.get("PGSSLCERT").zip(self.get("PGSSLKEY")) {
            Some((cert, key)) => config.with_client_auth_cert(
                CertificateDer::pem_file_iter(cert)?.collect::<Result<_, _>>()?,
                PrivateKeyDer::from_pem_file(key)?,
            )?,
            None => config.with_no_client_auth(),
        })
    }
}

/// From `~/.pgpass`: lines of `host:port:database:user:password`.
fn stored_password(vars: &Vars, database: &str, cx: &Context) -> Option<String> {
    let file = cx
        .var("PGPASSFILE")
        .map(Into::into)
        .or_else(|| Some(cx.home()?.join(".pgpass")))?;
    let host = if vars["PGHOST"].starts_with('/') {
        "localhost"
    } else {
        &vars["PGHOST"]
    };
    crate::sys::fs::read_user_file(&file)
        .ok()??
        .lines()
        .find_map(|line| {
            let fields = pgpass_fields(line);
            let wanted = [host, &vars["PGPORT"], database, &vars["PGUSER"]];
            let fits = |(field, wanted): (&String, &str)| field == "*" || field == wanted;
            let password = fields.get(wanted.len())?;
            fields
                .iter()
                .zip(wanted)
                .all(fits)
                .then(|| password.clone())
        })
}

/// Splits a line at its colons. A backslash makes the next character plain.
fn pgpass_fields(line: &str) -> Vec<String> {
    let mut fields = Vec::new();
    let mut field = String::new();
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => field.push(characters.next().unwrap_or(character)),
            ':' => fields.push(std::mem::take(&mut field)),
            plain => field.push(plain),
        }
    }
    fields.push(field);
    fields
}

/// As in libpq, only the `verify-*` modes check the chain, and only `verify-full` the name.
#[derive(Debug)]
struct Verifier {
    chain: Option<Arc<WebPkiServerVerifier>>,
    checks_name: bool,
    crypto: Arc<CryptoProvider>,
}

type Verified<T> = Result<T, rustls::Error>;

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        cert: &CertificateDer,
        others: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Verified<ServerCertVerified> {
        use CertificateError::{NotValidForName, NotValidForNameContext};
        match self
            .chain
            .as_ref()
            .map(|chain| chain.verify_server_cert(cert, others, name, ocsp, now))
        {
            Some(Err(rustls::Error::InvalidCertificate(
                NotValidForName | NotValidForNameContext { .. },
            ))) if !self.checks_name => Ok(ServerCertVerified::assertion()),
            Some(verdict) => verdict,
            None => Ok(ServerCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Verified<HandshakeSignatureValid> {
        verify_tls12_signature(
            message,
            cert,
            signed,
            &self.crypto.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Verified<HandshakeSignatureValid> {
        verify_tls13_signature(
            message,
            cert,
            signed,
            &self.crypto.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.crypto
            .signature_verification_algorithms
            .supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_field_of_a_password_file_may_have_escapes() {
        let fields = super::pgpass_fields(r"\:\:1:5432:*:a\\:b\:c");
        assert_eq!(fields, ["::1", "5432", "*", r"a\", "b:c"]);
    }
}
