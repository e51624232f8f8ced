//! Generates the messages, clients and servers, and the messages' JSON form.

use std::io;
use std::path::PathBuf;

use prost_types::field_descriptor_proto::Type;
use tonic_prost_build::Config;

const ROOT: &str = "../../proto";

fn main() -> io::Result<()> {
    let directory = PathBuf::from(ROOT).join("weft/v1");
    println!("cargo::rerun-if-changed={}", directory.display());
    let mut files = directory.read_dir()?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|path| path.extension().is_some_and(|extension| extension == "proto"));
    files.sort();

    let output = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets it"));
    let mut config = Config::new();
    let descriptors =
        config.file_descriptor_set_path(output.join("descriptors.bin")).load_fds(&files, &[ROOT])?;
    config.type_attribute(".", "#[derive(serde::Serialize)]");
    config.enum_attribute(".", r#"#[serde(rename_all = "kebab-case")] #[non_exhaustive]"#);
    config.skip_debug([
        "RevealKeysResponse",
        "RevealPolicyResponse",
        "ApplyPolicyRequest",
        "BackUpStateResponse",
    ]);
    for message in
        descriptors.file.iter().filter(|file| file.package() == "weft.v1").flat_map(|file| &file.message_type)
    {
        for field in &message.field {
            let function = match (field.r#type(), field.type_name().rsplit('.').next().unwrap_or_default()) {
                (Type::Enum, name) => format!("name::<{name}, _>"),
                (Type::Message, "Timestamp") => "time".to_owned(),
                (Type::Message, "Duration") => "seconds".to_owned(),
                (Type::Message, "FieldMask") => "paths".to_owned(),
                _ => continue,
            };
            config.field_attribute(
                format!(".weft.v1.{}.{}", message.name(), field.name()),
                format!(r#"#[serde(serialize_with = "crate::json::{function}")]"#),
            );
        }
    }
    tonic_prost_build::configure().build_transport(false).compile_fds_with_config(descriptors, config)
}
