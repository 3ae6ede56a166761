//! An HTTP/2 client and server on one thread, over a pipe in memory. A call is one request, and
//! all of them share one connection.

use h2::client::SendRequest;

use super::threads::{Run, on_one_thread};

/// What the locked version of h2 opens. After an update of h2, the check that every span was
/// counted shows whether these still hold.
pub const SPANS_PER_REQUEST: u64 = 56;
pub const SPANS_AT_START: u64 = 588;

type Client = SendRequest<bytes::Bytes>;

pub fn start() -> Run {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let client = runtime.block_on(connect()).unwrap();
    // The first requests also carry the exchange of settings, and so have more spans.
    runtime.block_on(ask(&client, 10)).unwrap();
    on_one_thread(move |calls| runtime.block_on(ask(&client, calls)).unwrap())
}

async fn connect() -> Result<Client, h2::Error> {
    let (client_end, server_end) = tokio::io::duplex(1 << 16);
    tokio::spawn(async move {
        let mut connection = h2::server::handshake(server_end).await?;
        while let Some(accepted) = connection.accept().await {
            accepted?.1.send_response(http::Response::default(), true)?;
        }
        Ok::<_, h2::Error>(())
    });
    let (client, connection) = h2::client::handshake(client_end).await?;
    tokio::spawn(connection);
    Ok(client)
}

async fn ask(client: &Client, requests: u64) -> Result<(), h2::Error> {
    for _ in 0..requests {
        let request = http::Request::builder().uri("http://pipe.invalid/").body(()).unwrap();
        let (response, _) = client.clone().ready().await?.send_request(request, true)?;
        response.await?;
    }
    Ok(())
}
