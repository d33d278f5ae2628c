//! Searches all that flumen shows for what must not be there.

mod events;
mod secrets;
mod unprintable;

use crate::support::*;

/// What one reader gets to see, under a name for failures.
struct View {
    name: &'static str,
    text: String,
}

/// What others than the agent's owner may get to read.
fn public_views(scratch: &Scratch, agent: &Process) -> Vec<View> {
    let mut views =
        Vec::from(["/health", "/metrics", "/prometheus"].map(|name| View { name, text: agent.get(name) }));
    views.extend(printed(scratch, &["ctl report"]));
    views.push(View { name: "the log", text: agent.log() });
    views
}

fn printed(scratch: &Scratch, commands: &[&'static str]) -> Vec<View> {
    let run = |&name: &&'static str| {
        let (status, text) = scratch.run(name);
        assert_ne!(status, 2, "`{name}` was not carried out: {text}");
        View { name, text }
    };
    commands.iter().map(run).collect()
}

/// The places where `needle` is, in any letter case, each with its surroundings.
fn sightings(views: &[View], needle: &str) -> Vec<String> {
    let mut found = Vec::new();
    for View { name, text } in views {
        for (at, _) in text.to_ascii_lowercase().match_indices(needle).take(5) {
            let around = text.floor_char_boundary(at.saturating_sub(150))..text.ceil_char_boundary(at + 30);
            found.push(format!("{name}: {:?}", &text[around]));
        }
    }
    found
}

#[track_caller]
fn expect_nowhere(views: &[View], needle: &str) {
    let found = sightings(views, needle);
    assert!(found.is_empty(), "{needle:?} shows in\n{}", found.join("\n"));
}

/// Waits until each source has started or failed, and each sink has tried the events of its channel.
fn wait_for_every_component(scratch: &Scratch, agent: &Process) {
    agent.expect_log("flumen attach");
    wait_for(|| {
        let status = scratch.status();
        let count = |component: &serde_json::Value, name: &str| component["counters"][name].as_u64().unwrap();
        for kind in ["sources", "channels", "sinks"] {
            for component in status[kind].as_array().ok_or("there is no snapshot")? {
                let has_tried = match kind {
                    "sinks" => count(component, "delivered") + count(component, "dirty") > 0,
                    _ => component["phase"]["name"] != "starting",
                };
                if !has_tried && count(component, "faults") == 0 {
                    return Err(format!("{} has done nothing", component["name"]));
                }
            }
        }
        Ok(())
    });
}

/// An agent `a1` that grows one component at a time.
#[derive(Default)]
struct Configuration {
    names: std::collections::BTreeMap<&'static str, Vec<String>>,
    keys: String,
}

impl Configuration {
    /// `list` is `sources`, `channels` and so on. Gives the component's name.
    fn add(&mut self, list: &'static str, settings: &str) -> String {
        let names = self.names.entry(list).or_default();
        let name = format!("{list}{}", names.len());
        names.push(name.clone());
        self.keys += &keys(&format!("{list}.{name}"), &settings.replace("NAME", &name));
        name
    }

    /// A sink with a channel of its own. Gives the names of both.
    fn add_sink(&mut self, settings: &str) -> (String, String) {
        let channel = self.add("channels", MEMORY);
        (self.add("sinks", &format!("channel={channel};{settings}")), channel)
    }

    fn text(&self) -> String {
        let lists = self.names.iter().map(|(list, names)| format!("a1.{list}={}\n", names.join(" ")));
        lists.chain([self.keys.clone()]).collect()
    }
}
