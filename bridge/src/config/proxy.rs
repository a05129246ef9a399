//! Which proxy leads to the gateway. Where the Python bridge and curl differ, the Python bridge decides.

use hyper_util::client::proxy::matcher::Matcher;
use secrecy::SecretString;
use url::Url;

use super::env_file::plain;
use super::token::BaseUrl;
use super::{ConfigError, Env};

const SCHEMES: [&str; 6] = ["http", "https", "socks4", "socks4a", "socks5", "socks5h"];
const SOCKS_PORT: u16 = 1080;

/// The first hop.
#[derive(Clone, Debug)]
pub enum Proxy {
    Direct,
    /// No variable decides, so the system's settings do, where it has any.
    System,
    Via {
        /// With its user and password.
        url: SecretString,
        /// The host and port, safe to print.
        address: String,
        uses_tls: bool,
    },
}

impl Proxy {
    pub(super) fn from_env(env: &mut Env, gateway: &BaseUrl) -> Result<Self, ConfigError> {
        let exempt = variable(env, "no_proxy").is_some_and(|(_, list)| exempts(&list, gateway));
        if gateway.is_loopback() || exempt {
            return Ok(Self::Direct);
        }
        let own = format!("{}_proxy", gateway.url().scheme());
        let Some((name, value)) = variable(env, &own).or_else(|| variable(env, "all_proxy")) else {
            let switched_off = env.is_blank(&own) || env.is_blank("all_proxy");
            return Ok(if switched_off {
                Self::Direct
            } else {
                Self::System
            });
        };
        let Some(url) = parse(&value) else {
            let fault = format!(
                "{name} is not a proxy's address: write it as http://host:port or socks5h://host:port"
            );
            // The Python bridge does not read this one, so it must not stop someone who changes over.
            if name.eq_ignore_ascii_case("all_proxy") {
                env.warnings.push(format!("{fault}. It is not used"));
                return Ok(Self::Direct);
            }
            return Err(ConfigError(fault));
        };
        let uses_tls = url.scheme() == "https";
        if uses_tls {
            env.warnings.push(format!(
                "{name} starts with https://, so the proxy itself must speak TLS. Most do not: if it cannot be \
                 reached, write http:// there"
            ));
        }
        Ok(Self::Via {
            address: format!(
                "{}:{}",
                url.host_str().unwrap_or_default(),
                url.port_or_known_default().unwrap_or_default()
            ),
            url: url.as_str().into(),
            uses_tls,
        })
    }

    /// The proxy's host and port, if one is used.
    pub fn address(&self, gateway: &BaseUrl) -> Option<String> {
        match self {
            Self::Direct => None,
            Self::Via { address, .. } => Some(address.clone()),
            Self::System => {
                let proxy = Matcher::from_system().intercept(&gateway.to_string().parse().ok()?)?;
                Some(proxy.uri().authority()?.to_string())
            }
        }
    }
}

/// The name that counts, and its value. The lower-case one wins, even by being empty.
fn variable(env: &Env, lower: &str) -> Option<(String, String)> {
    if env.is_blank(lower) {
        return None;
    }
    [lower.to_owned(), lower.to_uppercase()]
        .into_iter()
        .find_map(|name| Some((plain(&env.peek(&name)?).to_owned(), name)))
        .filter(|(value, _)| !value.is_empty())
        .map(|(value, name)| (name, value))
}

fn parse(value: &str) -> Option<Url> {
    let (scheme, rest) = value.split_once("://").unwrap_or(("http", value));
    let scheme = match scheme.to_ascii_lowercase().as_str() {
        // As desktop settings export it.
        "socks" => "socks5h",
        written => SCHEMES.into_iter().find(|known| *known == written)?,
    };
    // People do not escape their passwords, so all before the last `@` is taken as written.
    let (login, address) = rest.rsplit_once('@').unwrap_or(("", rest));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let mut url = Url::parse(&format!("{scheme}://{address}")).ok()?;
    url.set_username(user).ok()?;
    url.set_password(Some(password).filter(|password| !password.is_empty()))
        .ok()?;
    if url.port_or_known_default().is_none() {
        url.set_port(Some(SOCKS_PORT)).ok()?;
    }
    Some(url)
}

/// The library matches names and networks. Ports, spaces as separators, and `*` for an address are added here.
fn exempts(list: &str, gateway: &BaseUrl) -> bool {
    let port = format!(
        ":{}",
        gateway.url().port_or_known_default().unwrap_or_default()
    );
    let entries: Vec<_> = list
        .split([',', ' '])
        .map(|entry| entry.strip_suffix(&port).unwrap_or(entry))
        .map(|entry| entry.trim_matches(['[', ']']))
        .collect();
    let matcher = Matcher::builder()
        .all("http://proxy.invalid")
        .no(entries.join(","))
        .build();
    entries.contains(&"*")
        || gateway
            .to_string()
            .parse()
            .is_ok_and(|uri| matcher.intercept(&uri).is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_hop(gateway: &str, variables: &str) -> Option<String> {
        let pairs = variables.split(';').filter_map(|pair| pair.split_once('='));
        let gateway = BaseUrl::parse(gateway).unwrap();
        match Proxy::from_env(&mut Env::new(pairs), &gateway).unwrap() {
            Proxy::Via { address, .. } => Some(address),
            Proxy::Direct | Proxy::System => None,
        }
    }

    #[test]
    fn the_variables_rank_as_in_python_and_then_as_in_curl() {
        for (variables, expected) in [
            ("https_proxy=a:1;HTTPS_PROXY=b:1", Some("a:1")),
            ("https_proxy=a:1;HTTPS_PROXY=", Some("a:1")),
            ("https_proxy=;HTTPS_PROXY=b:1", None),
            ("HTTP_PROXY=a:1", None),
            ("ALL_PROXY=socks5://a;https_proxy=b:1", Some("b:1")),
            ("ALL_PROXY=socks://a/", Some("a:1080")),
            ("ALL_PROXY=ftp://a", None),
            ("HTTPS_PROXY=a:1;NO_PROXY=*;no_proxy=x", Some("a:1")),
        ] {
            let hop = first_hop("https://gw.example.test", variables);
            assert_eq!(hop.as_deref(), expected, "{variables}");
        }
    }

    #[test]
    fn no_proxy_takes_names_ports_and_networks() {
        for (host, list, exempt) in [
            ("gw.example.test", ".example.test", true),
            ("gw.example.test", "x, GW.example.test", true),
            ("gw.example.test", "x example.test", true),
            ("gw.example.test:8443", "gw.example.test:8443", true),
            ("gw.example.test", "gw.example.test:8443", false),
            ("gw.example.test", "ample.test", false),
            ("gw.example.test", "*.example.test", false),
            ("192.0.2.1", "*", true),
            ("192.0.2.1", "192.0.2.0/24", true),
            ("[2001:db8::1]", "[2001:db8::1]", true),
        ] {
            let variables = format!("HTTPS_PROXY=a:1;NO_PROXY={list}");
            let hop = first_hop(&format!("https://{host}"), &variables);
            assert_eq!(hop.is_none(), exempt, "{host} in {list}");
        }
    }
}
