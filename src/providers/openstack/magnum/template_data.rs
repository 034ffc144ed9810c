//! The data source `magnum_cluster_template`.

use super::{template, templates, uuid};
use crate::providers::canonical::exactly_one_of;
use crate::providers::json::entries;
use crate::providers::openstack::checks::unknown_name;
use crate::providers::openstack::prelude::*;

pub struct TemplateData;

#[async_trait]
impl DataSource for TemplateData {
    fn schema(&self) -> Schema {
        let query = [
            Attribute::string("name", "The name, which must be unique among the templates that are listed."),
            Attribute::string("id", "The id. It finds hidden templates too.").canonical(uuid),
        ];
        let results = template::attributes().into_iter().filter(|one| one.name != "name");
        let results = results.map(|one| Attribute::new(one.name, one.ty(), one.docs).computed());
        let attributes = query.into_iter().map(Attribute::optional_computed).chain(results).collect();
        let docs = "A Magnum cluster template that exists already, such as an operator's. The answer is pinned, \
                    so a new template of the same name upgrades nothing until `kplan update`.";
        Schema::new(template::KIND, docs, attributes)
            .pinned()
            .refined_by(|fields| exactly_one_of(fields, &["name", "id"]).into_iter().collect())
    }

    async fn look_up(&self, cloud: &Cloud, query: &Attributes, pinning: Pinning<'_>) -> Result<Answer> {
        let mut notes = Vec::new();
        let document = match pinning {
            Pinning::Fresh => find(cloud, query).await?,
            Pinning::Held(pin) => {
                let held = cloud.read(&templates(), pin.id()).await?.ok_or_else(|| {
                    Error::new(format!("the pinned cluster template {} is gone", pin.id()))
                        .hint("To look it up again:\nkplan update")
                })?;
                let newer = find(cloud, query).await.ok().filter(|found| found["uuid"] != held["uuid"]);
                notes.extend(newer.map(|newer| {
                    format!("The name is now that of {}. `kplan update` moves to it.", newer.string("uuid"))
                }));
                held
            }
            // Another cloud has other ids, and the name is all that there is to go by.
            Pinning::Like(pin) => match cloud.read(&templates(), pin.id()).await? {
                Some(same) => same,
                None => find(cloud, query).await?,
            },
        };
        let attributes = template::attributes_of(document);
        Ok(Answer { pin: Some(entries(json!({"id": attributes.id()}))), attributes, notes })
    }
}

async fn find(cloud: &Cloud, query: &Attributes) -> Result<Json> {
    let collection = templates();
    if let Some(id) = query.text("id") {
        return cloud.read(&collection, id).await?.ok_or_else(|| collection.not_found(id).at("id"));
    }
    let (name, all) = (query.string("name"), cloud.list(&collection, &[]).await?);
    match all.iter().filter(|one| one["name"] == name).collect::<Vec<_>>().as_slice() {
        [only] => Ok((*only).clone()),
        [] => {
            Err(unknown_name("name", collection.noun, name, all.iter().map(|one| one.string("name"))).into())
        }
        several => {
            let ids: Vec<_> = several.iter().map(|one| collection.id_of(one)).collect();
            Err(Error::new(format!("{} cluster templates are named `{name}`", ids.len()))
                .hint(format!("Choose one by `id`: {}.", ids.join(", ")))
                .at("name"))
        }
    }
}
