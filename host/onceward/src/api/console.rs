//! Serves the web console. Its files are built into the binary, and hold no data: the page asks `/v1` for that.

use axum::{Router, http::header, routing::get};

/// The page may load from this host and talk to it, and nothing else. Trusted Types with no policy make the browser
/// refuse to turn a string into markup or code.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! files {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../../console/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files![
    "index.html" "icon.svg" "main.js"
    "styles/base.css" "styles/data.css" "styles/layout.css" "styles/parts.css"
    "core/api.js" "core/dom.js" "core/format.js" "core/health.js" "core/history.js" "core/json.js" "core/live.js"
    "core/route.js" "core/screen.js" "core/session.js"
    "ui/change.js" "ui/chart.js" "ui/code.js" "ui/dialog.js" "ui/keys.js" "ui/parts.js" "ui/shell.js" "ui/table.js"
    "ui/theme.js"
    "pages/activity.js" "pages/deployments.js" "pages/letter.js" "pages/letters.js" "pages/operations.js"
    "pages/overview.js" "pages/partitions.js" "pages/pipeline.js" "pages/rollout.js" "pages/search.js"
    "pages/settle.js" "pages/sign-in.js" "pages/story.js" "pages/upload.js"
];

pub fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.iter().fold(Router::new(), |router, &(name, text)| {
        let (path, kind) = match name.rsplit('.').next() {
            Some("html") => ("/".into(), "text/html; charset=utf-8"),
            Some("css") => (format!("/console/{name}"), "text/css; charset=utf-8"),
            Some("svg") => (format!("/console/{name}"), "image/svg+xml"),
            _ => (format!("/console/{name}"), "text/javascript; charset=utf-8"),
        };
        let headers = [
            (header::CONTENT_TYPE, kind),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::REFERRER_POLICY, "no-referrer"),
            // An upgraded host must not meet its predecessor's scripts.
            (header::CACHE_CONTROL, "no-cache"),
        ];
        router.route(&path, get((headers, text)))
    })
}
