//! What `${resource.field}` gives for each kind of resource.

use super::thing::Thing;
use super::url::DatabaseUrl;
use super::wire::Own;

/// `None` if this kind of thing has no such field.
pub fn field_of(own: &Own, field: &str) -> Option<String> {
    match (&own.thing, field) {
        (Thing::Port(port), "port") => Some(port.to_string()),
        (Thing::Port(_), "host") => Some("localhost".into()),
        (Thing::Port(port), "url") if !own.address.contains("://") => {
            Some(format!("http://localhost:{port}"))
        }
        (Thing::Sqlite(file), "path") => Some(file.to_string_lossy().into()),
        (Thing::Sqlite(file), "url") => Some(format!("sqlite:///{}", file.display())),
        (Thing::Sqlite(file), "name") => Some(file.file_name()?.to_string_lossy().into()),
        (Thing::Text(_), "name") if !own.address.contains("://") => Some(own.address.clone()),
        _ => part_of_url(own, field),
    }
}

fn part_of_url(own: &Own, field: &str) -> Option<String> {
    let url = DatabaseUrl::parse(&own.address).ok()?;
    let usual_port = || own.thing.server()?.port;
    match field {
        "url" => Some(own.address.clone()),
        "name" => Some(url.database),
        "host" => Some(url.host.unwrap_or_else(|| "localhost".into())),
        "port" => Some(
            url.port
                .or_else(usual_port)
                .map(|port| port.to_string())
                .unwrap_or_default(),
        ),
        "user" => Some(url.user.unwrap_or_default()),
        "password" => Some(url.password.unwrap_or_default()),
        _ => None,
    }
}
