//! The reference page, drawn from the settings' declarations.

use std::io::{self, Write};
use std::process::ExitCode;

use crate::agent::plan::{GroupSettings, SinkWiring, SourceWiring};
use crate::config::{self, Settings, Spec, Type};
use crate::{channel, intercept, sink, source};

pub fn run() -> anyhow::Result<ExitCode> {
    let out = &mut io::stdout().lock();
    writeln!(
        out,
        "# Settings\n\nThis page is the output of `flumen reference`. Keys are case-sensitive; type names and listed words are not."
    )?;
    writeln!(
        out,
        "\n## Sources\n\nKeys begin with `AGENT.sources.NAME.`. Every source has `type` and these:"
    )?;
    write_table(out, SourceWiring::SPECS)?;
    write_types(out, source::TYPES, "source")?;
    writeln!(
        out,
        "\n## Interceptors\n\nKeys begin with `AGENT.sources.NAME.interceptors.NAME.`. Each has `type`."
    )?;
    write_types(out, intercept::TYPES, "interceptor")?;
    writeln!(out, "\n## Channels\n\nKeys begin with `AGENT.channels.NAME.`. Every channel has `type`.")?;
    write_types(out, channel::TYPES, "channel")?;
    writeln!(out, "\n## Sinks\n\nKeys begin with `AGENT.sinks.NAME.`. Every sink has `type` and these:")?;
    write_table(out, SinkWiring::SPECS)?;
    write_types(out, sink::TYPES, "sink")?;
    writeln!(out, "\n## Sink groups\n\nKeys begin with `AGENT.sinkgroups.NAME.`.")?;
    write_table(out, GroupSettings::SPECS)?;
    writeln!(out, "\n## Config filters\n\nKeys begin with `AGENT.configfilters.NAME.`. Each has `type`.")?;
    write_types(out, config::FILTER_TYPES, "filter")?;
    Ok(ExitCode::SUCCESS)
}

fn write_types<P: ?Sized>(out: &mut impl Write, table: &[Type<P>], kind: &str) -> io::Result<()> {
    for row in table {
        write!(out, "\n### {} {kind}\n\n{}", row.name, row.about)?;
        if !row.classes.is_empty() {
            write!(out, " Also written `{}`.", row.classes.join("` or `"))?;
        }
        writeln!(out)?;
        if !row.settings.is_empty() {
            write_table(out, row.settings)?;
        }
    }
    Ok(())
}

fn write_table(out: &mut impl Write, specs: &'static [Spec]) -> io::Result<()> {
    writeln!(out, "\n| Key | Default | Meaning |\n|---|---|---|")?;
    for spec in Spec::flatten(specs) {
        let names = [&[spec.name], spec.old_names].concat().join("`, `");
        let default = match spec.default {
            Some(default) => format!("`{default}`"),
            None if spec.required => "required".into(),
            None if spec.no_effect => "no effect".into(),
            None => String::new(),
        };
        let remark = match spec {
            Spec { command_line: true, .. } => " Its arguments are never shown.",
            Spec { secret: true, name, .. } if !name.ends_with('*') => " It is never shown.",
            _ => "",
        };
        writeln!(out, "| `{names}` | {default} | {}{remark} |", spec.about.replace('|', "\\|"))?;
    }
    Ok(())
}
