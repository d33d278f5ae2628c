//! What can go wrong, and how it ends.

use super::Pipeline;
use super::clusters::NodeFault;
use super::stores::Store;
use super::tiers::{Ending, Role};
use crate::support::Signal;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Kill(Role),
    Hang(Role),
    Pause(Role),
    Reload(Role),
    /// SIGHUP, to an agent that has no console.
    HangUp(Role),
    /// While its sink works.
    StopGateway(Ending),
    /// While its collector is dead, and acknowledged events wait in memory.
    StopGatewayWithSinkDown(Ending),
    StopWhilePaused(Role),
    StopCollectorWithStoreDown(Store),
    Rotate(Role),
    Outage(Store),
    StoreHangs(Store),
    Node(NodeFault),
    FullDisk,
}

/// Two faults with the same victim do not overlap: a dead agent cannot be paused.
#[derive(PartialEq, Eq)]
enum Victim {
    Agent(Role),
    Log(Role),
    Store(Store),
    Disk,
}

impl Fault {
    /// The agents named b are never killed, so that a leak has time to show.
    pub fn all(random: &mut fastrand::Rng) -> Vec<Self> {
        let of_tiers = [
            [Role::EdgeA, Role::CollectorA].map(Self::Kill),
            [Role::EdgeA, Role::CollectorA].map(Self::Kill),
            [Role::EdgeB, Role::CollectorB].map(Self::Hang),
            [Role::EdgeB, Role::CollectorB].map(Self::Pause),
            [Role::EdgeB, Role::CollectorB].map(Self::Reload),
            [Role::EdgeB, Role::CollectorB].map(Self::HangUp),
            [Role::EdgeA, Role::Gateway].map(Self::StopWhilePaused),
            [Ending::CloseTerminal, Ending::Signal(Signal::HUP)].map(Self::StopGateway),
            [Ending::CloseTerminal, Ending::Signal(Signal::TERM)].map(Self::StopGatewayWithSinkDown),
            [Store::Kafka, Store::DataHub].map(Self::StopCollectorWithStoreDown),
            [Role::EdgeA, Role::EdgeB].map(Self::Rotate),
        ];
        let of_stores = Store::ALL.map(|store| [Self::Outage(store), Self::StoreHangs(store)]);
        [
            of_tiers.as_flattened(),
            of_stores.as_flattened(),
            &NodeFault::all(random).map(Self::Node),
            &[Self::Kill(Role::EdgeC), Self::FullDisk],
        ]
        .concat()
    }

    pub fn shares_a_victim_with(self, other: Self) -> bool {
        self.victims().iter().any(|victim| other.victims().contains(victim))
    }

    fn victims(self) -> Vec<Victim> {
        match self {
            Self::Kill(role)
            | Self::Hang(role)
            | Self::Pause(role)
            | Self::Reload(role)
            | Self::HangUp(role)
            | Self::StopWhilePaused(role) => {
                vec![Victim::Agent(role)]
            }
            Self::StopGateway(_) => vec![Victim::Agent(Role::Gateway)],
            Self::StopGatewayWithSinkDown(_) => {
                vec![Victim::Agent(Role::Gateway), Victim::Agent(Role::CollectorA)]
            }
            Self::StopCollectorWithStoreDown(store) => {
                vec![Victim::Agent(Role::CollectorA), Victim::Store(store)]
            }
            Self::Rotate(edge) => vec![Victim::Log(edge)],
            Self::Outage(store) | Self::StoreHangs(store) => vec![Victim::Store(store)],
            Self::Node(fault) => {
                vec![Victim::Store(if fault.is_of_hdfs() { Store::Hdfs } else { Store::Kafka })]
            }
            Self::FullDisk => vec![Victim::Disk],
        }
    }

    pub fn inject(self, Pipeline { logs, tiers, stores, .. }: &mut Pipeline) {
        for victim in self.victims() {
            if let Victim::Agent(role) = victim {
                tiers.balanced_status(role);
            }
        }
        match self {
            Self::Kill(role) => tiers.kill(role),
            Self::Hang(role) => tiers.signal(role, Signal::STOP),
            Self::Pause(role) => tiers.steer_sinks(role, "pause"),
            Self::Reload(role) => tiers.reload(role),
            Self::HangUp(role) => tiers.hang_up(role),
            Self::StopGateway(ending) => tiers.end(Role::Gateway, ending),
            Self::StopGatewayWithSinkDown(ending) => {
                tiers.kill(Role::CollectorA);
                tiers.wait_for_backlog(Role::Gateway);
                tiers.end(Role::Gateway, ending);
            }
            Self::StopWhilePaused(role) => {
                tiers.steer_sinks(role, "pause");
                tiers.wait_for_backlog(role);
                tiers.end(role, Ending::Signal(Signal::TERM));
            }
            Self::StopCollectorWithStoreDown(store) => {
                stores.take_down(store);
                // Not for a backlog, which a full disk may be keeping out.
                logs.wait_for_more(500);
                tiers.end(Role::CollectorA, Ending::Signal(Signal::TERM));
            }
            Self::Rotate(edge) => logs.rotate(edge),
            Self::Outage(store) => stores.take_down(store),
            Self::StoreHangs(store) => stores.signal(store, Signal::STOP),
            Self::Node(fault) => stores.clusters.inject(fault),
            Self::FullDisk => tiers.fill_disk(),
        }
    }

    pub fn heal(self, Pipeline { tiers, stores, .. }: &mut Pipeline) {
        match self {
            Self::Kill(role) | Self::StopWhilePaused(role) => tiers.run(role),
            Self::StopGateway(_) => tiers.run(Role::Gateway),
            Self::StopGatewayWithSinkDown(_) => {
                tiers.run(Role::Gateway);
                tiers.run(Role::CollectorA);
            }
            Self::StopCollectorWithStoreDown(store) => {
                tiers.run(Role::CollectorA);
                stores.bring_up(store);
            }
            Self::Hang(role) => tiers.signal(role, Signal::CONT),
            Self::Pause(role) => tiers.steer_sinks(role, "resume"),
            Self::Reload(_) | Self::HangUp(_) | Self::Rotate(_) => {}
            Self::Outage(store) => stores.bring_up(store),
            Self::StoreHangs(store) => stores.signal(store, Signal::CONT),
            Self::Node(fault) => stores.clusters.heal(fault),
            Self::FullDisk => tiers.free_disk(),
        }
    }
}
