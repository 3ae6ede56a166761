//! Gives the HTTP client our [`socket`] in place of its own.

use std::io::{self, Read, Write};
use std::time::Instant;

use http::Uri;
use ureq::config::Config;
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{
    Buffers, ConnectProxyConnector, ConnectionDetails, Connector, Either, LazyBuffers, NextTimeout,
    RustlsConnector, Transport,
};
use ureq::{Agent, Error};

use super::socket::{self, Stream};
use crate::descriptors::ready::{self, To, is_not_ready};

/// As many as the client has room for.
const MOST_ADDRESSES: usize = 16;

pub(super) fn agent(config: Config) -> Agent {
    let connector = ().chain(ConnectProxyConnector::default()).chain(Direct);
    Agent::with_parts(config, connector.chain(RustlsConnector::default()), Direct)
}

#[derive(Debug)]
struct Direct;

/// The client's own starts a thread for each request.
impl Resolver for Direct {
    fn resolve(
        &self,
        url: &Uri,
        _: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, Error> {
        let (found, mut addresses) = (socket::resolve(url, *timeout.after)?, self.empty());
        found.into_iter().take(MOST_ADDRESSES).for_each(|address| addresses.push(address));
        Ok(addresses)
    }
}

impl<Tunnel: Transport> Connector<Tunnel> for Direct {
    type Out = Either<Tunnel, Connection>;

    fn connect(
        &self,
        to: &ConnectionDetails,
        tunnel: Option<Tunnel>,
    ) -> Result<Option<Self::Out>, Error> {
        if let Some(tunnel) = tunnel {
            return Ok(Some(Either::A(tunnel)));
        }
        let stream = socket::connect(&to.addrs, *to.timeout.after)?;
        let buffers =
            LazyBuffers::new(to.config.input_buffer_size(), to.config.output_buffer_size());
        Ok(Some(Either::B(Connection { stream, buffers })))
    }
}

#[derive(Debug)]
struct Connection {
    stream: Stream,
    buffers: LazyBuffers,
}

impl Connection {
    /// Tries `step` whenever the socket is ready, until it gives something.
    fn until<T>(
        &mut self,
        to: To,
        timeout: NextTimeout,
        mut step: impl FnMut(&mut Self) -> io::Result<Option<T>>,
    ) -> Result<T, Error> {
        let began = Instant::now();
        loop {
            let left = (*timeout.after).checked_sub(began.elapsed());
            let left = left.ok_or(Error::Timeout(timeout.reason))?;
            match step(self) {
                Ok(Some(result)) => return Ok(result),
                Err(error) if !is_not_ready(&error) => return Err(error.into()),
                _ => ready::wait(&mut [self.stream.interest(to)?], left),
            };
        }
    }
}

impl Transport for Connection {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        let mut sent = 0;
        self.until(To::Write, timeout, |this| {
            sent += this.stream.write(&this.buffers.output()[sent..amount])?;
            Ok((sent == amount).then_some(()))
        })
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        let read = |this: &mut Self| this.stream.read(this.buffers.input_append_buf()).map(Some);
        let count = self.until(To::Read, timeout, read)?;
        self.buffers.input_appended(count);
        Ok(count > 0)
    }

    /// Between requests, a connection that is open has nothing to read.
    fn is_open(&mut self) -> bool {
        self.stream.read(&mut [0]).is_err_and(|error| is_not_ready(&error))
    }
}
