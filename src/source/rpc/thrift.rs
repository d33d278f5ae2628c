use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::net::TcpStream;

use super::{Server, connection};
use crate::config::{Checked, Section, Settings, Type, key, nested, settings};
use crate::fault::{Fault, FaultContext};
use crate::source::{Context, Source};
use crate::wire::sasl::{self, Login};
use crate::wire::stream::Stream;
use crate::wire::thrift::{Encoding, ThriftResponder};
use crate::wire::tls::{ServerTls, Tls};

pub const TYPE: Type<dyn Source> = Type {
    name: "thrift",
    classes: &["org.apache.flume.source.ThriftSource"],
    about: "Receives events from Thrift sinks and RPC clients, and answers once they are stored.",
    settings: Thrift::SPECS,
    check,
};

settings! {
    struct Thrift {
        server: Server = nested(),
        /// `compact` or `binary`. It must match the peers.
        encoding: Encoding = key("protocol").default("compact"),
        /// Admits only clients with a Kerberos ticket.
        kerberos: bool = key("kerberos").default("false"),
        /// This source's principal. `_HOST` in it stands for the host's name.
        principal: Option<String> = key("agent-principal"),
        /// The keytab with that principal's key.
        keytab: Option<PathBuf> = key("agent-keytab"),
        tls: ServerTls = nested(),
    }
}

struct Plan {
    server: Server,
    encoding: Encoding,
    tls: Option<Arc<Tls>>,
    login: Option<Login>,
}

fn check(section: &mut Section) -> Checked<Arc<dyn Source>> {
    let Thrift { server, encoding, kerberos, principal, keytab, tls } = section.read()?;
    server.listener.claim(section)?;
    let login = Login::check(section, kerberos, ("agent-principal", principal), ("agent-keytab", keytab));
    Ok(Arc::new(Plan { server, encoding, tls: tls.check(section)?, login: login? }))
}

#[async_trait]
impl Source for Plan {
    fn target(&self) -> String {
        self.server.listener.endpoint().to_string()
    }

    async fn run(self: Arc<Self>, context: Context) -> Result<(), Fault> {
        // A wrong password or keytab is a fault now, and not the first client's surprise.
        if let Some(tls) = &self.tls {
            tls.context().await?;
        }
        if let Some(login) = &self.login {
            login.as_server().await.context("use the keytab", login.keytab.display())?;
        }
        let limits = self.server.frame_limits();
        let serve = |socket, _| {
            let (plan, context, limits) = (self.clone(), context.clone(), limits.clone());
            async move {
                let responder = Box::new(ThriftResponder(plan.encoding));
                connection::serve(
                    socket,
                    |socket, _| plan.open(socket, &context),
                    responder,
                    limits,
                    &context,
                )
                .await
            }
        };
        self.server.listener.run(&context, serve).await
    }
}

impl Plan {
    async fn open(&self, socket: TcpStream, context: &Context) -> io::Result<Stream> {
        let mut stream: Stream = Box::new(socket);
        if let Some(tls) = &self.tls {
            stream = tls.accept(stream).await?;
        }
        if let Some(login) = &self.login {
            let principal = sasl::accept(&mut stream, login).await?;
            context.probe.inform(&format!("admitted {principal}"));
        }
        Ok(stream)
    }
}
