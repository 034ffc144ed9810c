//! The provider `tls`: keys and certificates. It needs no account, and touches nothing but state.

mod certificate;
mod key;
pub mod pki;

use crate::providers::prelude::*;

type Generate = fn(&Attributes) -> Result<Attributes, String>;

pub fn provider() -> Provider {
    let define = |schema, generate: Generate| {
        Definition::<Environment>::resource(schema, move |_| KeyMaterial(generate))
    };
    let types = vec![
        define(certificate::authority_schema(), |planned| {
            certificate::create(certificate::AUTHORITY, planned)
        }),
        define(certificate::leaf_schema(), |planned| certificate::create(certificate::LEAF, planned)),
        define(key::schema(), key::create),
    ];
    Provider::new("tls", types)
}

struct KeyMaterial(Generate);

#[async_trait]
impl Lifecycle for KeyMaterial {
    async fn create(&self, planned: &Attributes, _: &Operation) -> Result<Object> {
        let (generate, planned) = (self.0, planned.clone());
        let made = tokio::task::spawn_blocking(move || generate(&planned)).await;
        let made = made.unwrap_or_else(|cause| Err(cause.to_string()));
        made.map(Object::from).map_err(Error::refused)
    }

    async fn recover(&self, _: &Marker, _: &Object) -> Result<Option<Observed>> {
        Ok(None)
    }

    /// Only certificates are read, since a key is `state_only`. The clock is read here, so that the planner need not.
    async fn read(&self, prior: &Object) -> Result<Option<Observed>> {
        let broken = certificate::due(&prior.attributes, chrono::Utc::now().timestamp());
        Ok(Some(Observed { broken, ..prior.clone().into() }))
    }

    async fn update(&self, _: &Object, planned: &Attributes, _: &Operation) -> Result<Object> {
        Ok(Object::from(planned.clone()))
    }

    async fn delete(&self, _: &Object, _: &Operation) -> Result<()> {
        Ok(())
    }
}
