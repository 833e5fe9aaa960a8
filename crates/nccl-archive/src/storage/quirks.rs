//! Exchanges with Google's and Azure's stores that `object_store` would get wrong by itself.

use std::sync::LazyLock;

use object_store::HeaderValue;
use object_store::client::{HttpClient, HttpError, HttpRequest, HttpResponse};
use regex::bytes::Regex;

/// Gets an object's bytes as they are stored.
///
/// Google unpacks an object that has `Content-Encoding: gzip`, unless the client accepts that, and
/// may send it without a length. Only such an object is asked for packed, since another server
/// might take the offer and pack a commit.
pub(super) async fn download(
    client: &HttpClient,
    mut request: HttpRequest,
) -> Result<HttpResponse, HttpError> {
    let mut response = client.execute(request.clone()).await?;
    let stored_encoding = response.headers().get("x-goog-stored-content-encoding");
    if stored_encoding.is_none_or(|encoding| encoding != "gzip") {
        return Ok(response);
    }
    if !response.headers().contains_key("content-encoding") {
        request.headers_mut().insert("accept-encoding", HeaderValue::from_static("gzip"));
        response = client.execute(request).await?;
    }
    if let Some(length) = response.headers().get("x-goog-stored-content-length").cloned() {
        response.headers_mut().entry("content-length").or_insert(length);
    }
    Ok(response)
}

/// Sends Azure a batch of one delete.
///
/// Azure accepts the batch and puts the delete's own answer in the body. A failure there is made
/// the batch's, so that it is retried or explained like any other.
pub(super) async fn delete_in_batch(
    client: &HttpClient,
    request: HttpRequest,
) -> Result<HttpResponse, HttpError> {
    static STATUS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^HTTP/1\.1 ([45][0-9]{2}) ").expect("the pattern is a valid constant")
    });
    let (mut head, body) = client.execute(request).await?.into_parts();
    let body = body.bytes().await?;
    // The library knows a 404 for a missing object only within the body.
    let failure = STATUS.captures(&body).and_then(|captures| captures.get(1));
    if let Some(status) = failure.map(|status| status.as_bytes())
        && status != b"404"
    {
        head.status = status.try_into().unwrap_or(head.status);
    }
    Ok(HttpResponse::from_parts(head, body.into()))
}

/// Takes off the empty token with which the library writes to Google for a user without a login.
pub(super) fn drop_empty_token(request: &mut HttpRequest) {
    if request.headers().get("authorization").is_some_and(|value| value == "Bearer ") {
        request.headers_mut().remove("authorization");
    }
}
