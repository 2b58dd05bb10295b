use onceward_engine::{Reply, Request};

use crate::{
    Host,
    bindings::{
        services::{self, Method, Response},
        types::Halt,
    },
};

impl services::Host for Host {
    fn call(&mut self, service: String, label: String, request: services::Request) -> Result<services::Reply, Halt> {
        let services::Request { method, path, headers, body } = request;
        let method = match method {
            Method::Get => "GET",
            Method::Post => "POST",
            Method::Put => "PUT",
            Method::Patch => "PATCH",
            Method::Delete => "DELETE",
        };
        Ok(match self.scope.call(Request { service, label, method, path, headers, body })? {
            Reply::Response { status, body } => services::Reply::Response(Response { status, body }),
            Reply::Unavailable(reason) => services::Reply::Unavailable(reason),
        })
    }
}
