//! Who may talk to the daemon: the holder of the token, from no other site.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;

use crate::{Code, Result, err};

pub struct Access {
    pub token: String,
    pub address: SocketAddr,
}

const OLD_ADDRESS: &str =
    "This address is no longer valid. Open the one that `ramet serve` has printed.\n";

const ALWAYS_SENT: [(HeaderName, &str); 3] = [
    (header::CACHE_CONTROL, "no-store"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
];

pub async fn guard(State(access): State<Arc<Access>>, request: Request, next: Next) -> Response {
    let mut response = match access.check(&request) {
        Ok(()) => next.run(request).await,
        // A person has reloaded the page of an earlier daemon.
        Err(error) if error.code == Code::Unauthorized && request.uri().path() == "/" => {
            (StatusCode::UNAUTHORIZED, OLD_ADDRESS).into_response()
        }
        Err(error) => super::failure(error),
    };
    response
        .headers_mut()
        .extend(ALWAYS_SENT.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

impl Access {
    fn check(&self, request: &Request) -> Result<()> {
        let header = |name| {
            request
                .headers()
                .get(name)
                .map(|value: &HeaderValue| value.to_str().unwrap_or_default())
        };
        let host = header(header::HOST).unwrap_or_default();
        let is_own_origin = header(header::ORIGIN)
            .is_none_or(|origin| origin.strip_prefix("http://") == Some(host));
        if !self.is_own_host(host) || !is_own_origin {
            return Err(
                err!(Forbidden, "the request's Host or Origin is not this daemon")
                    .hint("Use the URL that the daemon printed."),
            );
        }

        // A browser can put no header on a page or on an event stream.
        let query = match request.uri().path() {
            "/" | "/events" | "/openapi.json" => request.uri().query(),
            _ => None,
        };
        let in_query = query.and_then(|query| {
            query
                .split('&')
                .find_map(|pair| pair.strip_prefix("token="))
        });
        let in_header = header(header::AUTHORIZATION)
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let given = in_header
            .map(|(_, token)| token)
            .or(in_query)
            .unwrap_or_default();
        if bool::from(given.as_bytes().ct_eq(self.token.as_bytes())) {
            return Ok(());
        }
        Err(err!(Unauthorized, "the token is missing or wrong")
            .hint("Send `Authorization: Bearer TOKEN`, with the token from the URL that the daemon printed."))
    }

    /// No name but `localhost`: anyone can point a name of theirs at this address.
    fn is_own_host(&self, host: &str) -> bool {
        if host.contains('@') {
            return false;
        }
        let Ok(authority) = host.parse::<Authority>() else {
            return false;
        };
        let address = authority.host().trim_matches(['[', ']']).parse::<IpAddr>();
        let is_served = |address: IpAddr| {
            address.is_loopback()
                || address == self.address.ip()
                || self.address.ip().is_unspecified()
        };
        authority.host().eq_ignore_ascii_case("localhost") || address.is_ok_and(is_served)
    }
}
