//! Questions before an action. Each opens on Cancel, so that a stray Enter does nothing.

use crossterm::event::KeyCode;

use super::input::{Effect, moved, type_into};
use super::keymap::{Action, Key};
use crate::status::{
    Command, DataCommand, DirtyGroup, DirtySelection, Head, Query, ReloadPreview, ResetPreview, Snapshot,
    Subject, TopologyCommand, reset_lines,
};
use crate::text::{self, counted};

pub struct Dialog {
    pub title: String,
    pub lines: Vec<String>,
    /// The word on the other button, if there is anything to confirm.
    pub verb: Option<&'static str>,
    pub is_on_verb: bool,
    /// Its label, and what has been typed.
    pub field: Option<(String, String)>,
    pub complaint: Option<String>,
    pub scroll: usize,
    purpose: Purpose,
}

enum Purpose {
    Confirm(Effect),
    /// The quit key confirms it too.
    Quit(Effect),
    ChooseResetTarget(Subject),
    TypeName(String, Command),
    Export(DirtySelection),
}

pub enum Decision {
    Undecided,
    Cancelled,
    Confirmed(Effect),
}

impl Dialog {
    fn new(title: String, lines: Vec<String>, verb: &'static str, purpose: Purpose) -> Self {
        Self {
            title,
            lines,
            verb: Some(verb),
            is_on_verb: false,
            field: None,
            complaint: None,
            scroll: 0,
            purpose,
        }
    }

    fn confirm(title: String, lines: Vec<String>, verb: &'static str, command: Command) -> Self {
        Self::new(title, lines, verb, Purpose::Confirm(Effect::Send(command)))
    }

    fn with_field(self, label: &str, text: String) -> Self {
        Self { field: Some((label.to_owned(), text)), ..self }
    }

    pub fn detach(agent: &str) -> Self {
        let lines = vec![format!("This only closes the console. The agent {agent} keeps running.")];
        Self::new("Detach?".into(), lines, "Detach", Purpose::Quit(Effect::Detach))
    }

    pub fn stop(snapshot: &Snapshot) -> Self {
        let agent = &snapshot.agent;
        let (what, verb, command) = match snapshot.plan.stopping {
            false => (
                format!("Quitting stops the agent {agent}: its sources stop and its channels drain."),
                "Stop",
                Command::Stop,
            ),
            true => (
                format!("The agent {agent} is draining. This stops it without waiting."),
                "Stop now",
                Command::StopNow,
            ),
        };
        let holding = snapshot.channels.iter().filter(|channel| channel.size() > 0).map(|channel| {
            let fate =
                if channel.synced { "safe on disk" } else { "kept for the next start unless delivered" };
            format!("  {} holds {}, {fate}", channel.reading.name, counted(channel.size(), "event"))
        });
        let lines = [what].into_iter().chain(holding).collect();
        Self::new("Stop the agent?".into(), lines, verb, Purpose::Quit(Effect::Send(command)))
    }

    pub fn reload(preview: &ReloadPreview) -> Self {
        let command = Command::Topology(TopologyCommand::Reload { previewed: Some(preview.checksum) });
        let dialog = Self::confirm("Reload?".into(), preview.lines(), "Reload", command);
        if preview.refusal.is_some() {
            Self { title: "Cannot reload".into(), verb: None, ..dialog }
        } else {
            dialog
        }
    }

    pub fn reset_target(source: Subject) -> Self {
        let lines = [
            "Where to? A preview comes next; nothing moves yet.",
            "",
            "  oldest, latest, undo, or a time such as 2026-03-05 02:40",
            "  in a trail, also a file and an offset such as 3/2210",
        ];
        let title = format!("Reset {source}");
        let lines = lines.map(String::from).into();
        Self::new(title, lines, "Preview", Purpose::ChooseResetTarget(source)).with_field("To", String::new())
    }

    pub fn reset(source: Subject, preview: &ResetPreview, queued: u64) -> Self {
        let title = format!("Reset {source}?");
        let label = format!("Type {source} to confirm");
        let purpose =
            Purpose::TypeName(source.name.clone(), Command::Data(DataCommand::Reset(source, preview.target)));
        Self::new(title, reset_lines(preview, queued), "Reset", purpose).with_field(&label, String::new())
    }

    pub fn skip(snapshot: &Snapshot, channel: String, head: &Head) -> Self {
        let size = text::bytes(head.event.bytes);
        let waited = text::duration(snapshot.age(head.event.at));
        let lines = vec![
            format!("This event of {size} has waited {waited}:"),
            format!("  {}", text::excerpt(&head.event.body)),
            "It goes to the dirty log whole, and can be replayed from there.".into(),
        ];
        let title = format!("Move the first event of {channel}?");
        Self::confirm(
            title,
            lines,
            "Move",
            Command::Data(DataCommand::Skip { channel, checksum: head.checksum }),
        )
    }

    pub fn replay(group: &DirtyGroup, selection: DirtySelection) -> Self {
        let what =
            format!("They go into {} again. Any that it rejects again stay in the log.", group.component);
        let (title, lines) = about(group, "Replay", &what);
        Self::confirm(title, lines, "Replay", Command::Data(DataCommand::Replay(selection)))
    }

    pub fn discard(group: &DirtyGroup, selection: DirtySelection) -> Self {
        let (title, lines) =
            about(group, "Discard", "They are deleted for good. Export them first to keep a copy.");
        Self::confirm(title, lines, "Discard", Command::Data(DataCommand::Discard(selection)))
    }

    pub fn export(group: &DirtyGroup, selection: DirtySelection, file: String) -> Self {
        let (title, lines) = about(group, "Export", "They are copied to a new file, and stay in the log.");
        Self::new(title, lines, "Export", Purpose::Export(selection)).with_field("File", file)
    }

    pub fn press(
        &mut self,
        snapshot: &Snapshot,
        key: Key,
        action: Option<Action>,
        scroll_limit: usize,
    ) -> Decision {
        if self.field.as_mut().is_some_and(|(_, text)| type_into(text, key)) {
            // Whoever types has left Cancel.
            self.is_on_verb = true;
            self.complaint = None;
            return Decision::Undecided;
        }
        match (key.code, action) {
            (KeyCode::Enter, _) if self.is_on_verb => return self.decide(snapshot),
            (_, Some(Action::Confirm)) if self.verb.is_some() => return self.decide(snapshot),
            (_, Some(Action::Quit)) if matches!(self.purpose, Purpose::Quit(_)) => {
                return self.decide(snapshot);
            }
            (KeyCode::Enter | KeyCode::Esc | KeyCode::Char('n'), _)
            | (_, Some(Action::Back | Action::Quit)) => {
                return Decision::Cancelled;
            }
            (KeyCode::Tab | KeyCode::BackTab, _) | (_, Some(Action::Left | Action::Right)) => {
                self.is_on_verb = !self.is_on_verb && self.verb.is_some();
            }
            (_, Some(Action::Up)) => self.scroll = moved(self.scroll, -1, scroll_limit + 1),
            (_, Some(Action::Down)) => self.scroll = moved(self.scroll, 1, scroll_limit + 1),
            _ => {}
        }
        Decision::Undecided
    }

    fn decide(&mut self, snapshot: &Snapshot) -> Decision {
        let typed = self.field.as_ref().map_or("", |(_, text)| text.trim());
        let command = match &self.purpose {
            Purpose::Confirm(effect) | Purpose::Quit(effect) => return Decision::Confirmed(effect.clone()),
            Purpose::ChooseResetTarget(source) => snapshot
                .reset_target(typed)
                .map(|target| Command::Query(Query::PreviewReset(source.clone(), target))),
            Purpose::TypeName(name, command) if typed == name => Ok(command.clone()),
            Purpose::TypeName(name, _) => Err(format!("That is not {name}.")),
            Purpose::Export(selection) => match std::path::absolute(typed) {
                Ok(path) => Ok(Command::Data(DataCommand::Export(selection.clone(), path))),
                Err(error) => Err(error.to_string()),
            },
        };
        self.complaint = command.as_ref().err().cloned();
        command.map_or(Decision::Undecided, |command| Decision::Confirmed(Effect::Send(command)))
    }
}

fn about(group: &DirtyGroup, verb: &str, what: &str) -> (String, Vec<String>) {
    let lines = vec![format!("{}: {}", group.component, group.reason), String::new(), what.to_owned()];
    (format!("{verb} {}?", counted(group.count, "event")), lines)
}
