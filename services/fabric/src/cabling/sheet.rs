//! Plans with a line for each cable: CSV under a header, and topoconfig, which has none.

use weft_mad::{NodeGuid, PortNumber, Rate, Speed, Width, printable};

use super::{Cable, Cabling, End};
use crate::text::{TextError, legible};

const HEADER: [&str; 7] = ["node", "guid", "port", "peer", "peer_guid", "peer_port", "speed"];
/// A spreadsheet takes a cell that starts with one of these for a formula, unless an apostrophe comes first.
const FORMULA_MARKS: [char; 5] = ['=', '+', '-', '@', '\''];
const SEPARATORS: [char; 4] = ['|', '\t', ';', ','];
const LONGEST_NAME: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Column {
    /// These three belong to the near end, 0, or to the far one, 1.
    Name(usize),
    Guid(usize),
    Port(usize),
    Speed,
    Width,
    /// Only in a topoconfig.
    State,
    Other,
}

const TOPOCONFIG: [Column; 6] =
    [Column::Guid(0), Column::Port(0), Column::Guid(1), Column::Port(1), Column::Other, Column::State];

impl Cabling {
    /// As `parse` reads it back.
    pub fn to_csv(&self) -> String {
        let mut cables = Vec::from_iter(self.cables());
        cables.sort_by_key(|cable| (&cable.ends[0].name, cable.ends[0].guid, cable.ends[0].port));
        let rows = cables.into_iter().map(|cable| {
            let speed = cable.megabits.map(|megabits| format!("{}G", f64::from(megabits) / 1000.0));
            cable.ends.iter().flat_map(cells).chain([speed.unwrap_or_default()]).collect()
        });
        // A name that starts with `#` is quoted, so that it is no comment.
        let mut writer = csv::WriterBuilder::new().comment(Some(b'#')).from_writer(Vec::new());
        for row in [Vec::from(HEADER.map(String::from))].into_iter().chain(rows) {
            writer.write_record(row).expect("memory takes any write");
        }
        String::from_utf8_lossy(&writer.into_inner().expect("memory takes any write")).into_owned()
    }
}

fn cells(end: &End) -> [String; 3] {
    let name = printable(&end.name).replace(char::REPLACEMENT_CHARACTER, "?").trim().to_owned();
    match end.is_any() {
        true => [String::new(), "-".to_owned(), "-".to_owned()],
        false => [
            if name.starts_with(FORMULA_MARKS) { format!("'{name}") } else { name },
            end.guid.map(|guid| guid.to_string()).unwrap_or_default(),
            end.port.to_string(),
        ],
    }
}

/// Hands each cable to `take`, with its line.
pub(super) fn read(
    text: &str,
    mut take: impl FnMut(usize, Cable) -> Result<(), String>,
) -> Result<(), TextError> {
    let lines =
        text.split(if text.contains('\n') { '\n' } else { '\r' }).map(|line| line.replace('\u{a0}', " "));
    let is_said = |line: &str| {
        line.contains(char::is_alphanumeric)
            && !line.trim_start().starts_with('#')
            && !line.starts_with("sep=")
    };
    let mut lines = lines.zip(1..).filter(|(line, _)| is_said(line)).peekable();
    let Some(top) = lines.peek().cloned() else { return Ok(()) };
    // A cable takes four cells, so a line with fewer above the header is a title.
    let is_title =
        |line: &str| !line.contains("0x") && line.split(SEPARATORS).filter(|cell| is_said(cell)).count() < 4;
    while lines.next_if(|(line, _)| is_title(line)).is_some() {}
    let (first, number) = lines.peek().cloned().unwrap_or(top);
    let separator =
        SEPARATORS.into_iter().max_by_key(|&mark| first.matches(mark).count()).map(|mark| mark as u8);
    let mut splitter = Splitter::new(separator.unwrap_or(b','));
    let titles = splitter.cells(&first).map_err(|cause| TextError::at(number, cause))?;
    let columns = match titles.first().is_some_and(|title| is_guid(title)) {
        true => TOPOCONFIG.to_vec(),
        false => {
            lines.next();
            header(&titles).map_err(|cause| TextError::at(number, cause))?
        }
    };
    for (line, number) in lines {
        let cable = splitter.cells(&line).and_then(|cells| row(&columns, &cells));
        let taken = cable.and_then(|cable| cable.map_or(Ok(()), |cable| take(number, cable)));
        taken.map_err(|cause| TextError::at(number, cause))?;
    }
    Ok(())
}

/// Splits one line at a time, so that a stray quote cannot swallow the lines that follow.
struct Splitter(csv::Reader<std::io::Cursor<Vec<u8>>>);

impl Splitter {
    fn new(separator: u8) -> Self {
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(separator).has_headers(false).flexible(true).trim(csv::Trim::All);
        Self(builder.from_reader(Default::default()))
    }

    fn cells(&mut self, line: &str) -> Result<Vec<String>, String> {
        if line.matches('"').count() % 2 == 1 {
            return Err(
                "this line has a quote that is not closed; a cell may not hold a line break".to_owned()
            );
        }
        *self.0.get_mut().get_mut() = legible(line)?.trim_start_matches(' ').into();
        let mut record = csv::StringRecord::new();
        let read = self.0.seek_raw(std::io::SeekFrom::Start(0), csv::Position::new());
        read.and_then(|()| self.0.read_record(&mut record)).map_err(|error| error.to_string())?;
        Ok(record.iter().map(str::to_owned).collect())
    }
}

fn header(titles: &[String]) -> Result<Vec<Column>, String> {
    let columns = Vec::from_iter(titles.iter().map(|title| column(title)));
    for (index, column) in columns.iter().enumerate().filter(|(_, column)| **column != Column::Other) {
        if let Some(twin) = columns[..index].iter().position(|other| other == column) {
            return Err(format!(
                "the columns {:.60?} and {:.60?} mean the same; rename one",
                titles[twin], titles[index]
            ));
        }
    }
    let has = |column| columns.contains(&column);
    if ![0, 1]
        .into_iter()
        .all(|side| has(Column::Port(side)) && (has(Column::Name(side)) || has(Column::Guid(side))))
    {
        return Err("the first row must name the columns, as in `node,port,peer,peer_port,speed`; or give the output \
                    of ibnetdiscover, or a topoconfig"
            .to_owned());
    }
    Ok(columns)
}

/// What a title such as `Source Port` or `peer_guid` means.
fn column(title: &str) -> Column {
    const SIDES: [&[&str]; 2] = [
        &["from", "source", "src", "local"],
        &["peer", "to", "destination", "dest", "dst", "remote", "target"],
    ];
    let title = title.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "");
    let mut sides = (0..2).flat_map(|side| SIDES[side].iter().map(move |word| (side, word)));
    let (side, rest) =
        sides.find_map(|(side, word)| Some((side, title.strip_prefix(word)?))).unwrap_or((0, &title));
    match rest {
        "" if title.is_empty() => Column::Other,
        "" | "node" | "name" | "nodename" | "device" | "switch" | "host" => Column::Name(side),
        "guid" | "nodeguid" | "portguid" => Column::Guid(side),
        "port" | "portnumber" => Column::Port(side),
        "speed" | "rate" | "linkspeed" => Column::Speed,
        "width" | "linkwidth" => Column::Width,
        _ => Column::Other,
    }
}

/// `None` for a port that is to have no link.
fn row(columns: &[Column], cells: &[String]) -> Result<Option<Cable>, String> {
    if cells.iter().skip(columns.len()).any(|cell| !cell.is_empty()) {
        let count = columns.len();
        return Err(format!(
            "this line has more than {count} cells; put quotes around a name that holds the separator"
        ));
    }
    let cell = |wanted| {
        let index = columns.iter().position(|&column| column == wanted);
        index.and_then(|index| cells.get(index)).map_or("", String::as_str)
    };
    match cell(Column::State).to_lowercase().as_str() {
        "disabled" | "no-discover" => return Ok(None),
        state if state == "active" || !columns.contains(&Column::State) => {}
        _ => {
            return Err(
                "a topoconfig's line ends in Active, Disabled or No-discover; a CSV file needs a header"
                    .into(),
            );
        }
    }
    let [near, far] =
        [0, 1].map(|side| [Column::Name(side), Column::Guid(side), Column::Port(side)].map(cell));
    let far = match far {
        ["", "", ""] => return Ok(None),
        ["" | "-", "" | "-", "-"] => End::default(),
        _ => end(far)?,
    };
    Ok(Some(Cable { ends: [end(near)?, far], megabits: megabits(cell(Column::Speed), cell(Column::Width))? }))
}

fn is_guid(text: &str) -> bool {
    let digits = text.replace(':', "");
    (text.to_lowercase().starts_with("0x") || digits.len() == 16) && text.parse::<NodeGuid>().is_ok()
}

fn end([name, guid, port]: [&str; 3]) -> Result<End, String> {
    let (name, guid) = if guid.is_empty() && is_guid(name) { ("", name) } else { (name, guid) };
    if !guid.is_empty() && !is_guid(guid) {
        return Err(format!("{guid:.60?} is not a GUID; write it like 0x0002c90300001200, as text"));
    } else if name.is_empty() && guid.is_empty() {
        return Err("this cable lacks one of its nodes; give its name or its GUID".to_owned());
    } else if name.len() > LONGEST_NAME {
        return Err(format!("a name may have {LONGEST_NAME} bytes at most; shorten it"));
    }
    let whole = port.strip_suffix(".0").unwrap_or(port);
    let digits = whole.to_lowercase().trim_start_matches("port").trim_start_matches('p').trim().parse();
    let number = digits.ok().filter(|number| (1..=254).contains(number));
    let number = number
        .ok_or_else(|| format!("{port:.60?} is not a port; give its number as `weft ports` shows it"))?;
    let name = printable(name.strip_prefix('\'').unwrap_or(name));
    Ok(End { guid: guid.parse().ok(), name, port: PortNumber(number), ..End::default() })
}

/// Of `200G`, `HDR`, `2x HDR` or `HDR100`. A link has four lanes unless it is said.
fn megabits(speed: &str, width: &str) -> Result<Option<u32>, String> {
    let plain = |text: &str| text.to_lowercase().replace(' ', "").replace(',', ".");
    let (text, width) = (plain(speed), plain(width));
    let (lanes, name) = text
        .split_once('x')
        .filter(|(lanes, _)| !lanes.is_empty())
        .unwrap_or((width.trim_end_matches('x'), &text));
    let by_name = |name: &str| {
        let width = if lanes.is_empty() { Width::X4 } else { Width::from_lanes(lanes.parse().ok()?)? };
        Some(Rate::of_link(width, name.parse::<Speed>().ok()?)?.megabits())
    };
    let by_number = || {
        let number = ["hdr", "ndr", "xdr"].iter().find_map(|speed| name.strip_prefix(speed)).unwrap_or(name);
        let number =
            ["gb/s", "gbps", "g"].iter().find_map(|unit| number.strip_suffix(unit)).unwrap_or(number);
        Some(Rate::from_megabits((number.parse::<f64>().ok()? * 1000.0) as u32)?.megabits())
    };
    let found = by_name(&name.replace("fdr10", "qdr")).or_else(by_number);
    match found {
        None if !speed.is_empty() => {
            Err(format!("{speed:.60?} is not a link's speed; write it like 200G, HDR or 2x HDR"))
        }
        _ => Ok(found),
    }
}
