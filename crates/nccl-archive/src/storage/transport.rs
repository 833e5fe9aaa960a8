//! The HTTP client beneath `object_store`. It gives up on silence, never on a transfer's length.

use std::sync::OnceLock;
use std::time::Duration;

use async_trait::async_trait;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};
use object_store::{ClientConfigKey, ClientOptions};

use super::{keys, quirks};

/// An upload's progress cannot be seen from here, and the server says nothing until it has all. So
/// it may stay silent for one time-out for each so many bytes. A connection that takes no more bytes
/// is ended sooner, by the time-outs of TCP that reqwest sets.
const UPLOAD_BYTES_PER_TIMEOUT: usize = 1 << 17;

#[derive(Debug)]
pub(super) struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let options = options.clone().with_timeout_disabled();
        let silence = options.get_config_value(&ClientConfigKey::ReadTimeout).unwrap_or_default();
        let silence = humantime::parse_duration(&silence).map_err(|error| {
            let source = format!("the time-out {silence:?} is no time such as 30s: {error}").into();
            object_store::Error::Generic { store: "HTTP", source }
        })?;
        let client = ReqwestConnector::default().connect(&options)?;
        Ok(HttpClient::new(Transport { client, uploader: OnceLock::new(), options, silence }))
    }
}

#[derive(Debug)]
struct Transport {
    client: HttpClient,
    /// Without `client`'s time-out, which also runs while a request is being sent.
    uploader: OnceLock<HttpClient>,
    options: ClientOptions,
    silence: Duration,
}

impl Transport {
    fn uploader(&self) -> Result<&HttpClient, HttpError> {
        if let Some(client) = self.uploader.get() {
            return Ok(client);
        }
        let options = self.options.clone().with_read_timeout_disabled();
        let client = ReqwestConnector::default().connect(&options);
        let client = client.map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
        Ok(self.uploader.get_or_init(|| client))
    }

    async fn upload(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let timeouts = request.body().content_length().div_ceil(UPLOAD_BYTES_PER_TIMEOUT);
        let patience = self.silence.saturating_mul(timeouts.try_into().unwrap_or(u32::MAX));
        let exchange = async {
            let (head, body) = self.uploader()?.execute(request).await?.into_parts();
            Ok(HttpResponse::from_parts(head, body.bytes().await?.into()))
        };
        let answer = tokio::time::timeout(patience, exchange).await;
        answer.map_err(|error| HttpError::new(HttpErrorKind::Timeout, error))?
    }

    async fn list(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (head, body) = self.client.execute(request).await?.into_parts();
        let xml = keys::disguise_listing(body.bytes().await?);
        Ok(HttpResponse::from_parts(head, xml.into()))
    }
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        quirks::drop_empty_token(&mut request);
        let query = request.uri().query().unwrap_or_default();
        let asks = |wanted: &str| query.split('&').any(|pair| pair == wanted);
        if asks("list-type=2") || asks("comp=list") {
            return self.list(request).await;
        }
        if asks("comp=batch") {
            return quirks::delete_in_batch(&self.client, request).await;
        }
        if request.body().content_length() > UPLOAD_BYTES_PER_TIMEOUT {
            return self.upload(request).await;
        }
        keys::reveal(&mut request).await?;
        if request.method().is_safe() {
            return quirks::download(&self.client, request).await;
        }
        self.client.execute(request).await
    }
}
