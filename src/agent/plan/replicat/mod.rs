//! The agent that a Replicat's files describe: for each handler a trail source, a memory channel and a sink.

mod handlers;
mod other_keys;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use self::handlers::TrailOptions;
use self::handlers::{Files, HANDLER_SPECS};
use self::other_keys::{Adapter, check_other_keys, with_boot_properties};
use super::{Component, GroupPlan, Plan, SourcePlan};
use crate::cdc::handler::{Style, StyleSettings};
use crate::cdc::params::Replicat;
use crate::channel;
use crate::config::{Checked, Checker, Findings, Origin, Properties, Resolved, Settings, SystemProperties};
use crate::sink::OnRejection;

const CHANNEL_EVENTS: usize = 20_000;

impl Plan {
    /// Blocks while it reads the files. With any error there is nothing to run.
    pub fn of_replicat(parameters: &Path, options: &TrailOptions, system: &SystemProperties) -> Self {
        let mut findings = Findings::default();
        let replicat = Arc::new(Replicat::read(parameters, &mut findings));
        let mut plan = Self { agent: replicat.group.to_lowercase(), ..Self::default() };
        if !plan.agent.is_empty() {
            let _ = plan.add_handlers(parameters, replicat, options, system, &mut findings);
        }
        if findings.errors().next().is_some() {
            plan = Self { agent: plan.agent, ..Self::default() };
        }
        Self { findings, ..plan }
    }

    fn add_handlers(
        &mut self,
        parameters: &Path,
        replicat: Arc<Replicat>,
        options: &TrailOptions,
        system: &SystemProperties,
        findings: &mut Findings,
    ) -> Checked<()> {
        let default = || (format!("dirprm/{}.properties", self.agent).into(), Origin::of(parameters));
        let (path, named_at) = replicat.properties.clone().unwrap_or_else(default);
        if !path.exists() {
            let cause = format!(
                "the handlers' file {} is not there; a relative path starts from the working directory",
                path.display()
            );
            return Err(findings.error(&named_at, cause));
        }
        let mut properties = Properties::load_verbatim(&path, findings)?;
        properties.respell("", Adapter::SPECS);
        properties.respell("", StyleSettings::SPECS);
        let list = properties.get("gg.handlerlist").map_or("", |list| list.value.as_str());
        let names = Vec::from_iter(list.split([',', ' ']).filter(|name| !name.is_empty()).map(String::from));
        for name in names.iter() {
            properties.respell(&format!("gg.handler.{name}."), HANDLER_SPECS);
        }
        check_other_keys(&properties, findings);
        let system = &with_boot_properties(system, &properties);

        let mut checker = Checker::new(&properties, system, findings);
        let mut section = checker.section(&self.agent, String::new());
        let adapter = section.read::<Adapter>();
        let style = Style::check(&mut section);
        let Adapter { handlers, class_path } = adapter?;
        let style = style?;
        if names.is_empty() {
            return Err(section.error("gg.handlerlist", format!("is `{handlers}`, which names no handler")));
        }
        if let Some(name) = names.iter().find(|name| names.iter().filter(|other| other == name).count() > 1) {
            return Err(section.error("gg.handlerlist", format!("names `{name}` twice")));
        }
        let resolved = Resolved { files_checksum: replicat.checksum, ..section.resolved().clone() };
        let mut shown = section.masked_entries();
        shown.insert(
            "parameters".into(),
            format!("{} (checksum {:08x})", parameters.display(), replicat.checksum),
        );
        let listed = class_path.iter().flat_map(|list| list.split([':', ';'])).map(str::trim);
        let mut directories = Vec::from_iter(
            listed
                .filter(|entry| !entry.is_empty() && !entry.contains('*') && !entry.ends_with(".jar"))
                .map(PathBuf::from),
        );
        directories.extend([crate::files::parent(&path).to_owned(), "dirprm".into()]);

        let on_rejection = if replicat.discards_refused { OnRejection::SetAside } else { OnRejection::Stall };
        let files =
            Files { replicat, properties: &properties, directories, style, shown, resolved, options, system };
        let mut claims = HashMap::new();
        for name in &names {
            let suffix = if names.len() > 1 { format!("-{name}") } else { String::new() };
            let queue = format!("queue{suffix}");
            if let Ok((source, sink)) = files.check_handler(name, format!("trail{suffix}"), findings) {
                // A handler's sink claims nothing but its `transactional.id`.
                let mut others = sink.resources.iter().filter_map(|id| claims.insert(id.clone(), name));
                if let Some(other) = others.find(|other| *other != name) {
                    let cause = format!(
                        "the handlers `{other}` and `{name}` have one `transactional.id`; give each its own producer's file, \
                         or leave the id out and set `transactionsEnabled`"
                    );
                    findings.error(properties.origin(), cause);
                }
                self.channels.push(Component::built_in(&queue, "memory", channel::in_memory(CHANNEL_EVENTS)));
                self.sources.push(SourcePlan::plain(source, &queue));
                self.groups.push(GroupPlan { on_rejection, ..GroupPlan::of(&sink, &queue) });
            }
        }
        Ok(())
    }
}
