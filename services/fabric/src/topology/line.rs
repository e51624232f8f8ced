//! One line of an ibnetdiscover dump or an ibsim file. Any amount of space, or none, may part its words.

use weft_mad::{Lid, Lmc, NodeType, PortGuid, PortNumber, Speed, VirtualLanes, Width};
use winnow::ascii::{digit1, hex_uint, space0};
use winnow::combinator::{alt, delimited, opt, preceded};
use winnow::token::take_till;
use winnow::{Parser, Result};

use super::Hardware;

#[derive(Debug, PartialEq)]
pub enum Line<'a> {
    /// The port that the dump was taken from.
    Origin(PortGuid),
    /// `key=value`, with a switch's port GUID in brackets after its node GUID.
    Setting {
        key: &'a str,
        value: u64,
        port_guid: Option<PortGuid>,
    },
    Node(NodeLine<'a>),
    Cable(CableLine<'a>),
    /// It starts as a record's line does, and here is the form that it lacks.
    Damaged(&'static str),
    /// One of ibsim's extensions, without which the file would describe another fabric.
    Unsupported(&'static str),
    /// A comment, a heading, a warning from the tool, or something that the terminal showed.
    Other,
}

#[derive(Debug, PartialEq)]
pub struct NodeLine<'a> {
    pub kind: NodeType,
    pub port_count: u32,
    pub name: &'a str,
    pub description: Option<&'a str>,
    pub enhanced_port0: bool,
    pub address: (Lid, Lmc),
}

#[derive(Debug, PartialEq)]
pub struct CableLine<'a> {
    pub port: PortNumber,
    pub guid: Option<PortGuid>,
    pub peer: &'a str,
    pub peer_port: PortNumber,
    pub peer_guid: Option<PortGuid>,
    pub address: (Lid, Lmc),
    pub hardware: Option<Hardware>,
}

const SETTINGS: [&str; 10] = [
    "vendid",
    "devid",
    "sysimgguid",
    "switchguid",
    "switchguids",
    "caguid",
    "hcaguid",
    "hcaguids",
    "rtguid",
    "routerguids",
];

pub fn read(text: &str) -> Line<'_> {
    let text = text.trim();
    if let Some(origin) = text.strip_prefix("# Initiated from node") {
        let guid = origin.split_once("port").and_then(|(_, guid)| guid.parse().ok());
        return guid.map_or(Line::Other, Line::Origin);
    }
    let word = text.split(|letter: char| !letter.is_ascii_alphabetic()).next().unwrap_or_default();
    let rest = text[word.len()..].trim_start();
    let kind = match word {
        "Switch" => NodeType::SWITCH,
        "Ca" | "Hca" => NodeType::ADAPTER,
        "Rt" | "Router" => NodeType::ROUTER,
        "include" if rest.contains('"') => return Line::Unsupported("include"),
        "do" if rest.contains('"') => return Line::Unsupported("do"),
        "netprefix" | "setprefix" => return Line::Unsupported("name prefixes"),
        "" if text.starts_with("@[") => return Line::Unsupported("aliases"),
        "" if text.starts_with('[') => return cable_line(text),
        key if SETTINGS.contains(&key) && rest.starts_with('=') => {
            let setting = setting.parse_peek(rest).map(|(_, (value, port_guid))| Line::Setting {
                key,
                value,
                port_guid,
            });
            return setting.unwrap_or(Line::Damaged("key=0x1234"));
        }
        _ => return Line::Other,
    };
    match (number::<u32>, quoted).parse_peek(rest) {
        Ok((comment, (port_count, name))) => {
            let comment = comment.split_once('#').map_or("", |(_, comment)| comment);
            let (_, description, facts) = around_quotes(comment);
            let enhanced_port0 = facts.contains("enhanced");
            Line::Node(NodeLine {
                kind,
                port_count,
                name,
                description,
                enhanced_port0,
                address: address(facts),
            })
        }
        Err(_) if rest.contains('"') => Line::Damaged("Switch 36 \"name\", or Ca 2 \"name\""),
        Err(_) => Line::Other,
    }
}

fn cable_line(text: &str) -> Line<'_> {
    let Ok((rest, ((port, guid), peer, far))) = (end, quoted, opt(end)).parse_peek(text) else {
        // A shell's prompt and its job reports start with a bracket too.
        let is_cable = text[1..].starts_with(|letter: char| letter.is_ascii_digit()) && text.contains('"');
        return if is_cable { Line::Damaged(CABLE_FORM) } else { Line::Other };
    };
    let (options, comment) = rest.split_once('#').unwrap_or((rest, ""));
    if options.contains(['[', '(']) {
        return Line::Damaged(CABLE_FORM);
    }
    let (peer_port, peer_guid) = far.unwrap_or((PortNumber(1), None));
    let (before, _, after) = around_quotes(comment);
    let hardware = hardware(options, after);
    Line::Cable(CableLine { port, guid, peer, peer_port, peer_guid, address: address(before), hardware })
}

const CABLE_FORM: &str = "[1] \"name of the far node\"[2], with port numbers up to 254";

fn number<N: std::str::FromStr>(input: &mut &str) -> Result<N> {
    delimited(space0, digit1.parse_to(), space0).parse_next(input)
}

fn quoted<'a>(input: &mut &'a str) -> Result<&'a str> {
    delimited((space0, '"'), take_till(1.., '"'), '"').parse_next(input)
}

fn bracketed_guid(input: &mut &str) -> Result<PortGuid> {
    delimited((space0, '(', opt("0x")), hex_uint.map(PortGuid), ')').parse_next(input)
}

/// `[7]`, then the label on a chassis's panel and the port's GUID, if there are such.
fn end(input: &mut &str) -> Result<(PortNumber, Option<PortGuid>)> {
    let port = delimited((space0, '['), number.map(PortNumber), ']').parse_next(input)?;
    let guid = preceded(opt(("[ext", number::<u32>, ']')), opt(bracketed_guid)).parse_next(input)?;
    Ok((port, guid))
}

fn setting(input: &mut &str) -> Result<(u64, Option<PortGuid>)> {
    (preceded(('=', space0), alt((preceded("0x", hex_uint), number))), opt(bracketed_guid)).parse_next(input)
}

/// A description is all that lies between the outermost quotes, since it may hold quotes itself.
fn around_quotes(comment: &str) -> (&str, Option<&str>, &str) {
    let parts = comment.split_once('"').and_then(|(before, rest)| Some((before, rest.rsplit_once('"')?)));
    parts.map_or((comment, None, comment), |(before, (inside, after))| (before, Some(inside), after))
}

fn number_after<N: std::str::FromStr>(text: &str, key: &str) -> Option<N> {
    number.parse_next(&mut text.split_once(key)?.1).ok()
}

/// Tools show a port without a LID as 0 or as 65535.
fn address(text: &str) -> (Lid, Lmc) {
    let lid = number_after(text, "lid").map(Lid).filter(|lid| lid.is_unicast());
    (lid.unwrap_or(Lid::NONE), Lmc(number_after(text, "lmc").filter(|&lmc| lmc <= Lmc::MAX.0).unwrap_or(0)))
}

/// From a dump's `4xHDR v=4`, or else from ibsim's masks, `w=3 s=7`.
fn hardware(options: &str, facts: &str) -> Option<Hardware> {
    let shown = facts.split_whitespace().find_map(|word| {
        let (lanes, speed) = word.split_once('x')?;
        Some((
            Width::from_lanes(lanes.parse().ok()?)?,
            if speed == "FDR10" { Ok(Speed::Fdr10) } else { speed.parse() },
        ))
    });
    let masked_width = number_after(options, "w=").and_then(|mask| Width(mask).members().last());
    let masked_speed = number_after(options, "s=").and_then(|mask| Speed::in_fields([mask, 0, 0]).last());
    let width = shown.as_ref().map(|(width, _)| *width).or(masked_width);
    let speed = shown.and_then(|(_, speed)| speed.ok()).or(masked_speed);
    let lanes = number_after(facts, "v=").map(VirtualLanes).filter(|lanes| lanes.count().is_some());
    let usual = Hardware::default();
    (width.is_some() || speed.is_some()).then(|| Hardware {
        width: width.unwrap_or(usual.width),
        speed: speed.unwrap_or(usual.speed),
        lanes: lanes.unwrap_or(usual.lanes),
        ..usual
    })
}
