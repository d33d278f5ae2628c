//! Calls to whichever NameNode is active.
//!
//! A call goes to the one that answered last. If that fails or is silent, the call also goes to the next,
//! and the first answer counts. So a host that is switched off costs one short wait, and a slow one still
//! has all the time that the caller gives it.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use hadoop_native::HadoopError;
use hadoop_native::rpc::{RpcCallError, RpcConnection, RpcConnectionSettings};
use hadoop_native::security::KerberosServerPrincipal;
use parking_lot::Mutex;
use prost::Message;
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep_until};

use super::error::{Exception, from_library};
use super::health::Health;
use super::settings::Settings;
use crate::retry::Backoff;
use crate::task::blocking;
use crate::wire::malformed;

type Connection = Arc<RpcConnection<()>>;

pub struct NameNodes {
    members: Vec<Member>,
    settings: Arc<Settings>,
    health: Arc<Health>,
}

struct Member {
    address: String,
    connection: Mutex<Option<Connection>>,
    /// Calls that come at once share one login.
    connecting: tokio::sync::Mutex<()>,
}

pub struct Outcome<T> {
    pub reply: io::Result<T>,
    /// An attempt that gave no reply may have taken effect.
    pub is_in_doubt: bool,
}

enum Failure {
    /// Another attempt would end in the same way.
    Final(io::Error),
    NotServed(io::Error),
    ReplyLost(io::Error),
}

/// Gives up a connection whose call is dropped unanswered, since its host may be gone.
struct Unanswered<'a>(Option<&'a Member>);

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        if let Some(member) = self.0 {
            member.connection.lock().take();
        }
    }
}

impl NameNodes {
    /// Connects at the first call.
    pub fn new(settings: Arc<Settings>, health: Arc<Health>) -> Self {
        let member = |address: &String| Member {
            address: address.clone(),
            connection: Mutex::default(),
            connecting: tokio::sync::Mutex::default(),
        };
        Self { members: settings.name_nodes.iter().map(member).collect(), settings, health }
    }

    /// For a call that does no harm if it is made twice.
    pub async fn call<T: Message + Default>(&self, method: &str, request: impl Message) -> io::Result<T> {
        self.call_with_doubt(method, request).await.reply
    }

    pub async fn call_with_doubt<T: Message + Default>(
        &self,
        method: &str,
        request: impl Message,
    ) -> Outcome<T> {
        let Outcome { reply, is_in_doubt } =
            self.ask_each(method, &request.encode_length_delimited_to_vec()).await;
        let decode = |bytes| {
            T::decode_length_delimited(bytes)
                .map_err(|error| malformed(format!("the reply to {method}: {error}")))
        };
        Outcome { reply: reply.and_then(decode), is_in_doubt }
    }

    async fn ask_each(&self, method: &str, request: &[u8]) -> Outcome<Bytes> {
        let (count, patience, started) = (self.members.len(), self.settings.patience, Instant::now());
        let active = self.health.active_name_node();
        let mut waiting = VecDeque::from_iter(&self.members);
        waiting
            .rotate_left(waiting.iter().position(|one| Some(&one.address) == active.as_ref()).unwrap_or(0));
        // Enough for a failover. Beyond that the caller retries, and shows the cause meanwhile.
        let give_up_at = if count > 1 { started + 2 * patience } else { started };
        let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(1));
        let mut attempts = FuturesUnordered::new();
        let (mut next_start, mut failures, mut is_in_doubt) = (None, 0, false);
        loop {
            if next_start.is_none_or(|at| at <= Instant::now())
                && let Some(member) = waiting.pop_front()
            {
                attempts.push(async move { (member, self.attempt(member, method, request).await) });
                next_start = Some(Instant::now() + patience);
            }
            let (member, result) = tokio::select! {
                Some(ended) = attempts.next() => ended,
                () = sleep_until(next_start.unwrap_or(started)), if !waiting.is_empty() => continue,
            };
            let error = match result {
                Ok(reply) => {
                    self.health.name_node_answered(&member.address);
                    return Outcome { reply: Ok(reply), is_in_doubt };
                }
                Err(Failure::Final(error)) => {
                    return Outcome { reply: Err(error), is_in_doubt: is_in_doubt || !attempts.is_empty() };
                }
                Err(Failure::NotServed(error)) => error,
                Err(Failure::ReplyLost(error)) => {
                    is_in_doubt = true;
                    error
                }
            };
            failures += 1;
            if failures > count && attempts.is_empty() && Instant::now() >= give_up_at {
                let error = match count {
                    1 => error,
                    _ => io::Error::other(format!("no NameNode is active; {}: {error}", member.address)),
                };
                return Outcome { reply: Err(error), is_in_doubt };
            }
            waiting.push_back(member);
            next_start = (failures >= count).then(|| Instant::now() + backoff.next_delay());
        }
    }

    async fn attempt(&self, member: &Member, method: &str, request: &[u8]) -> Result<Bytes, Failure> {
        let connection = self.connect(member).await.map_err(|error| classify(error, Failure::NotServed))?;
        let mut unanswered = Unanswered(Some(member));
        match connection.call(method, request).await {
            Ok(reply) => {
                unanswered.0 = None;
                Ok(reply)
            }
            Err(RpcCallError::Error(error @ HadoopError::RPCError(..))) => {
                unanswered.0 = None;
                Err(classify(error, Failure::ReplyLost))
            }
            Err(RpcCallError::UnrelatedFatal(error)) => Err(Failure::ReplyLost(from_library(error))),
            Err(error) => Err(classify(error.into_error(), Failure::ReplyLost)),
        }
    }

    async fn connect(&self, member: &Member) -> Result<Connection, HadoopError> {
        let _turn = member.connecting.lock().await;
        if let Some(connection) = member.connection.lock().clone().filter(|connection| connection.is_alive())
        {
            return Ok(connection);
        }
        let (settings, address) = (self.settings.clone(), member.address.clone());
        let token_service = blocking(move || settings.rpc.token_service(&address)).await;
        let aliases = Vec::from_iter(self.settings.name_service.iter().map(|name| format!("ha-hdfs:{name}")));
        // As in Hadoop, whose default allows any principal that the NameNode names.
        let pattern = self.settings.rpc.get("dfs.namenode.kerberos.principal.pattern").unwrap_or("*");
        let options = RpcConnectionSettings {
            protocol: "org.apache.hadoop.hdfs.protocol.ClientProtocol",
            token_kind: "HDFS_DELEGATION_TOKEN",
            token_service: &token_service,
            token_service_aliases: &aliases,
            token: None,
            effective_user: self.settings.proxy_user.clone(),
            auth: self.settings.kerberos.clone(),
            server_principal: Some(KerberosServerPrincipal::Pattern(pattern.into())),
        };
        let runtime = Handle::current();
        let connection = RpcConnection::connect(&member.address, options, None, &self.settings.rpc, &runtime);
        let connection = Arc::new(connection.await?);
        *member.connection.lock() = Some(connection.clone());
        Ok(connection)
    }
}

/// `broken` tells what a failure of the network means at this step.
fn classify(error: HadoopError, broken: fn(io::Error) -> Failure) -> Failure {
    let is_of_network = matches!(error, HadoopError::IOError(_));
    let error = from_library(error);
    if is_of_network {
        // Callers take some kinds for a verdict on their path.
        let is_verdict = matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::InvalidInput);
        broken(if is_verdict { io::Error::other(error.to_string()) } else { error })
    } else if Exception::behind(&error).is_some_and(Exception::is_passing) {
        Failure::NotServed(error)
    } else {
        Failure::Final(error)
    }
}
