//! The `http` grant, and the rules for which URLs and IP addresses it allows. This module does no
//! network I/O of its own.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use http::HeaderName;
use serde::{Deserialize, Serialize};
use url::{Host, Url};

/// One item in an entry's `http` grant.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Grant {
    /// A scheme, host and port with an optional path prefix, or `*` for every public host.
    pub url: Target,
    /// The variable whose value the host sends as a bearer token. The plugin never sees it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bearer_env: Option<String>,
    /// The name of a file in [`Home::keys`](crate::capabilities::Home::keys), whose key the host
    /// sends in the same way, but only to the URL that it was stored for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bearer_file: Option<String>,
    /// If set, the key is sent in this header, without a `Bearer` prefix, instead of in
    /// `Authorization`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_header: Option<String>,
    /// Whether the host's name may resolve to a loopback, private or link-local address.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub private: bool,
}

/// The `url` of a grant. None stands for `*`.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Target(Option<Url>);

impl TryFrom<String> for Target {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text == "*" {
            return Ok(Self(None));
        }
        let url = Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url
            .ok_or_else(|| format!("`{text}` is not a URL that starts with http:// or https://"))?;
        Ok(Self(Some(url)))
    }
}

impl From<Target> for String {
    fn from(Target(url): Target) -> Self {
        url.map_or_else(|| "*".into(), String::from)
    }
}

/// Which addresses a request may go to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Reach {
    Public,
    Any,
}

impl Grant {
    /// Validates the grant without making any request.
    pub fn check(&self) -> Result<(), String> {
        if self.url.0.is_none() && (self.bearer_env.is_some() || self.private) {
            return Err("`*` cannot have `bearerEnv` or `private`. Name the host".into());
        }
        if let Some(name) = &self.bearer_file {
            if self.url.0.is_none() {
                return Err("`*` cannot have `bearerFile`. Name the host".into());
            }
            if self.bearer_env.is_some() {
                return Err(
                    "the key is to come from a variable and from a file. Name only one".into()
                );
            }
            if name.is_empty() || name.starts_with('.') || name.contains('/') {
                return Err(
                    "name a key by its file in `keys` in CORDIS_HOME, with no folder".into()
                );
            }
        }
        if let Some(name) =
            self.key_header.as_ref().filter(|name| HeaderName::try_from(*name).is_err())
        {
            return Err(format!("`{name}` is not the name of a header"));
        }
        Ok(())
    }

    /// Whether this allows nothing that `other` does not.
    pub fn is_within(&self, other: &Self) -> bool {
        let has_same_key = (&self.bearer_env, &self.bearer_file, &self.key_header)
            == (&other.bearer_env, &other.bearer_file, &other.key_header);
        self.url.0.as_ref().map_or(other.url.0.is_none(), |url| other.covers(url))
            && (has_same_key || (self.bearer_env.is_none() && self.bearer_file.is_none()))
            && (self.reach() == Reach::Public || other.reach() == Reach::Any)
    }

    pub(super) fn covers(&self, url: &Url) -> bool {
        let Some(granted) = &self.url.0 else {
            return matches!(url.scheme(), "http" | "https") && !names_private_address(url);
        };
        is_under(url, granted)
    }

    pub(super) fn reach(&self) -> Reach {
        let named = self.url.0.as_ref().is_some_and(names_private_address);
        if named || self.private { Reach::Any } else { Reach::Public }
    }
}

/// Returns the grant that allows `url`. A grant that names the host takes precedence over `*`.
pub(super) fn find<'a>(grants: &'a [Grant], url: &Url) -> Option<&'a Grant> {
    grants.iter().filter(|grant| grant.covers(url)).min_by_key(|grant| grant.url.0.is_none())
}

/// Whether `url` has the scheme, host and port of `base`, and a path under that of `base`.
pub(super) fn is_under(url: &Url, base: &Url) -> bool {
    let prefix = base.path().trim_end_matches('/');
    let inside = |rest: &str| rest.is_empty() || rest.starts_with('/') && !may_climb(rest);
    base.origin() == url.origin()
        && (prefix.is_empty() || url.path().strip_prefix(prefix).is_some_and(inside))
}

/// Returns whether a server might decode part of `path` as `..`, even though the URL parser has
/// already normalized it. `..%2F` and `..;` are examples.
fn may_climb(path: &str) -> bool {
    let path = path.to_ascii_lowercase().replace("%25", "%").replace("%2e", ".");
    let path = path.replace("%2f", "/").replace("%5c", "/");
    path.split('/').any(|segment| segment.split(';').next() == Some(".."))
}

fn names_private_address(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(ip)) => !is_public(ip.into()),
        Some(Host::Ipv6(ip)) => !is_public(ip.into()),
        Some(Host::Domain(name)) => name == "localhost",
        None => true,
    }
}

/// A name had no public address.
#[derive(Debug, thiserror::Error)]
#[error("the name resolves to no public address")]
pub(super) struct NotPublic;

/// Resolves `name` once with `resolver`, and keeps the public addresses. The connection is made to
/// exactly these, so a name cannot pass the check and then point elsewhere.
pub(super) async fn public_addresses(
    name: &str,
    resolver: impl AsyncFnOnce(&str) -> std::io::Result<Vec<SocketAddr>>,
) -> Result<Vec<SocketAddr>, Box<dyn std::error::Error + Send + Sync>> {
    let mut addresses = resolver(name).await?;
    addresses.retain(|address| is_public(address.ip()));
    if addresses.is_empty() { Err(NotPublic.into()) } else { Ok(addresses) }
}

/// Whether an address is on the internet at large, by IANA's special-purpose registries.
fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(ip) => {
            let special = matches!(
                ip.octets(),
                [0 | 224.., ..]
                    | [100, 64..=127, ..]
                    | [192, 0, 0, _]
                    | [192, 88, 99, _]
                    | [198, 18 | 19, ..]
            );
            !(special
                || ip.is_loopback()
                || ip.is_private()
                || ip.is_link_local()
                || ip.is_documentation())
        }
        IpAddr::V6(ip) => match ip.segments() {
            // NAT64 carries an IPv4 address in its last 32 bits.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] => {
                is_public(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
            }
            [0x2001, ..0x200 | 0xdb8, ..] | [0x2002 | 0x3fff, ..] => false,
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grant(url: &str) -> Grant {
        Grant {
            url: url.to_owned().try_into().unwrap(),
            bearer_env: None,
            bearer_file: None,
            key_header: None,
            private: false,
        }
    }

    fn covers(granted: &str, url: &str) -> bool {
        grant(granted).covers(&url.parse().unwrap())
    }

    #[test]
    fn a_grant_covers_its_scheme_host_port_and_path() {
        let granted = "https://api.example/v1";
        for url in ["https://api.example/v1", "https://API.example:443/v1/a%2Fb?up=../x"] {
            assert!(covers(granted, url), "{url}");
        }
        for url in [
            "http://api.example/v1",
            "https://api.example:8443/v1",
            "https://api.example.evil.example/v1",
            "https://api.example@evil.example/v1",
            "https://api.example/v10",
            "https://api.example/v1/../admin",
            "https://api.example/v1/%2e%2e/admin",
            "https://api.example/v1/..%2Fadmin",
            "https://api.example/v1/%252e%252e%252fadmin",
            "https://api.example/v1/..;/admin",
        ] {
            assert!(!covers(granted, url), "{url}");
        }
    }

    #[test]
    fn a_star_covers_no_private_address_however_it_is_spelt() {
        let hosts = "127.0.0.1 localhost 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 \
            100.64.0.1 224.0.0.1 255.255.255.255 2130706433 0x7f.1 017700000001 [::1] [::] [fe80::1] \
            [fd00::1] [::ffff:10.0.0.1] [64:ff9b::7f00:1] [2002:7f00:1::]";
        for host in hosts.split_whitespace() {
            assert!(!covers("*", &format!("http://{host}/")), "{host}");
        }
        for host in ["93.184.216.34", "[2606:2800:220:1::1]", "[64:ff9b::5db8:d822]", "a.example"] {
            assert!(covers("*", &format!("https://{host}/")), "{host}");
        }
        assert!(!covers("*", "file:///etc/passwd"));
    }

    #[test]
    fn only_a_grant_that_names_a_private_address_reaches_one() {
        assert_eq!(grant("*").reach(), Reach::Public);
        assert_eq!(grant("https://api.example").reach(), Reach::Public);
        assert_eq!(grant("http://localhost:8080").reach(), Reach::Any);
        assert_eq!(grant("http://10.0.0.7").reach(), Reach::Any);
        assert_eq!(Grant { private: true, ..grant("https://llm.example") }.reach(), Reach::Any);
    }

    #[tokio::test]
    async fn a_name_is_used_only_for_its_public_addresses() {
        let resolve = async |found: &[&str]| {
            let found = found.iter().map(|address| address.parse().unwrap()).collect();
            public_addresses("a.example", async |_| Ok(found))
                .await
                .map_err(|error| error.to_string())
        };
        let public = "93.184.216.34:0";
        assert_eq!(resolve(&["10.0.0.1:0", public]).await, Ok(vec![public.parse().unwrap()]));
        assert_eq!(resolve(&["127.0.0.1:0", "[::1]:0"]).await, Err(NotPublic.to_string()));
    }
}
