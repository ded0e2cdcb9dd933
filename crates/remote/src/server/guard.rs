//! Who may ask.
//!
//! Any page in the user's browser can send requests to this machine. The browser then says where
//! the page is from in `Origin`, and a site that points its own name here shows that in `Host`.

use std::net::IpAddr;

use hyper::HeaderMap;
use hyper::http::uri::Authority;

use super::{Access, Reason, Refusal, Service};
use crate::REAL_ARM_HEADER;

pub fn check_source(access: &Access, headers: &HeaderMap) -> Result<(), Refusal> {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let host = text("host").and_then(|host| host.parse::<Authority>().ok());
    let name = host.as_ref().map_or("", |host| host.host().trim_matches(['[', ']']));
    let is_ours = name.parse::<IpAddr>().is_ok()
        || name.eq_ignore_ascii_case("localhost")
        || access.host_names.iter().flatten().any(|own| own.eq_ignore_ascii_case(name));
    // Some WebSocket libraries give the server as their origin. It has no pages, so no browser does.
    let has_other_origin = text("origin").is_some_and(|origin| {
        !is_ours || origin.split_once("://").is_none_or(|(_, host)| Some(host) != text("host"))
    });
    if has_other_origin || text("sec-fetch-site").is_some_and(|site| site != "none") {
        Err(Refusal(Reason::Forbidden, "web pages may not use this server".into()))
    } else if !is_ours && access.host_names.is_some() {
        let words = "this server is not known by that name; use its address, \
            or start it with --allow-host NAME";
        Err(Refusal(Reason::Forbidden, words.into()))
    } else {
        Ok(())
    }
}

pub fn check_key(access: &Access, headers: &HeaderMap) -> Result<(), Refusal> {
    let given = headers.get("authorization").and_then(|value| value.to_str().ok());
    match &access.key {
        Some(key) if !key.is_in(given.unwrap_or_default()) => Err(Refusal(
            Reason::Unauthorized,
            "the key is missing or wrong; send `Authorization: Api-Key KEY`".into(),
        )),
        _ => Ok(()),
    }
}

pub fn check_arm(service: &Service, headers: &HeaderMap) -> Result<(), Refusal> {
    if service.model.is_for_simulator && headers.contains_key(REAL_ARM_HEADER) {
        let words =
            "the built-in demo model knows only the simulator; start `tendon serve` with --model";
        return Err(Refusal(Reason::Forbidden, words.into()));
    }
    Ok(())
}
