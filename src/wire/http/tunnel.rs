//! Has a proxy open a connection, with HTTP's CONNECT or with SOCKS 5 (RFC 1928 and 1929). The proxy resolves the name.

use std::io;
use std::net::IpAddr;

use bytes::Bytes;
use http_body_util::Empty;
use hyper::client::conn::http1;
use hyper::header::{HOST, PROXY_AUTHORIZATION};
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_util::task::AbortOnDropHandle;

use super::proxy::{Kind, Login, Proxy};
use crate::wire::malformed;
use crate::wire::stream::{Endpoint, Stream};

const SOCKS_VERSION: u8 = 5;
const NO_LOGIN: u8 = 0;
const PASSWORD_LOGIN: u8 = 2;
const PASSWORD_LOGIN_VERSION: u8 = 1;
const CONNECT: u8 = 1;
const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;

pub async fn open(proxy: &Proxy, target: &Endpoint) -> io::Result<Stream> {
    let mut stream: Stream = Box::new(proxy.endpoint.connect().await?);
    if proxy.kind == Kind::Http {
        return connect(stream, proxy, target).await;
    }
    let opened = async {
        socks_login(&mut stream, proxy).await?;
        socks_connect(&mut stream, target).await
    };
    match opened.await {
        Ok(()) => Ok(stream),
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(not_socks()),
        Err(error) => Err(error),
    }
}

pub fn login_refused(proxy: &Proxy) -> io::Error {
    io::Error::other(match (&proxy.login, proxy.kind) {
        (Some(_), _) => "it refuses the user or the password",
        (None, Kind::Http) => {
            "it wants a login; give -Dhttp.proxyUser and -Dhttp.proxyPassword, or those for https"
        }
        (None, Kind::Socks) => {
            "it wants a login; give -Djava.net.socks.username and -Djava.net.socks.password"
        }
    })
}

async fn connect(stream: Stream, proxy: &Proxy, target: &Endpoint) -> io::Result<Stream> {
    let mut request = Request::connect(target.to_string()).header(HOST, target.to_string());
    if let Some(value) = proxy.authorization() {
        request = request.header(PROXY_AUTHORIZATION, value);
    }
    let request = request.body(Empty::<Bytes>::new()).map_err(io::Error::other)?;
    let failed = |error| io::Error::other(format!("it does not answer CONNECT: {error}"));
    let mut builder = http1::Builder::new();
    let (mut sender, driver) =
        builder.title_case_headers(true).handshake(TokioIo::new(stream)).await.map_err(failed)?;
    let _driver = AbortOnDropHandle::new(tokio::spawn(driver.with_upgrades()));
    let reply = sender.send_request(request).await.map_err(failed)?;
    match reply.status() {
        StatusCode::PROXY_AUTHENTICATION_REQUIRED => Err(login_refused(proxy)),
        status if !status.is_success() => Err(io::Error::other(format!("it answered CONNECT with {status}"))),
        _ => Ok(Box::new(TokioIo::new(hyper::upgrade::on(reply).await.map_err(failed)?))),
    }
}

async fn socks_login(stream: &mut Stream, proxy: &Proxy) -> io::Result<()> {
    let methods: &[u8] = if proxy.login.is_some() { &[NO_LOGIN, PASSWORD_LOGIN] } else { &[NO_LOGIN] };
    stream.write_all(&[vec![SOCKS_VERSION], with_length(methods)?].concat()).await?;
    match (read(stream).await?, &proxy.login) {
        ([SOCKS_VERSION, NO_LOGIN], _) => Ok(()),
        ([SOCKS_VERSION, PASSWORD_LOGIN], Some(Login { user, password })) => {
            let user = with_length(user.as_bytes())?;
            let password = with_length(password.expose().as_bytes())?;
            stream.write_all(&[vec![PASSWORD_LOGIN_VERSION], user, password].concat()).await?;
            let [_, status] = read(stream).await?;
            if status == 0 { Ok(()) } else { Err(login_refused(proxy)) }
        }
        ([SOCKS_VERSION, _], _) => Err(login_refused(proxy)),
        _ => Err(not_socks()),
    }
}

async fn socks_connect(stream: &mut Stream, target: &Endpoint) -> io::Result<()> {
    let (address_type, address) = match target.host.parse() {
        Ok(IpAddr::V4(address)) => (IPV4, address.octets().to_vec()),
        Ok(IpAddr::V6(address)) => (IPV6, address.octets().to_vec()),
        Err(_) => (NAME, with_length(target.host.as_bytes())?),
    };
    let head = [SOCKS_VERSION, CONNECT, 0, address_type];
    stream.write_all(&[&head[..], &address, &target.port.to_be_bytes()].concat()).await?;
    let [_, status, _, address_type] = read(stream).await?;
    let address_bytes = match (status, address_type) {
        (0, IPV4) => 4,
        (0, IPV6) => 16,
        (0, NAME) => stream.read_u8().await?.into(),
        (0, _) => return Err(not_socks()),
        (2, _) => return Err(io::Error::other("its rules do not allow the connection")),
        (3 | 4 | 6, _) => return Err(io::Error::other("it cannot reach the host")),
        (5, _) => {
            return Err(io::Error::new(io::ErrorKind::ConnectionRefused, "the host refused its connection"));
        }
        _ => return Err(io::Error::other(format!("it failed to connect, with the code {status}"))),
    };
    // The address and the port from which it connects.
    stream.read_exact(&mut vec![0; address_bytes + 2]).await.map(drop)
}

async fn read<const N: usize>(stream: &mut Stream) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    stream.read_exact(&mut bytes).await?;
    Ok(bytes)
}

fn with_length(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let length = u8::try_from(bytes.len())
        .map_err(|_| malformed("SOCKS takes no host name, user or password of over 255 bytes"))?;
    Ok([&[length][..], bytes].concat())
}

fn not_socks() -> io::Error {
    malformed("it does not answer in SOCKS 5")
}
