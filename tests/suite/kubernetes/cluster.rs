//! Manifests and releases on a real cluster. One is costly to make, so this is a single test.

use std::time::Duration;

use super::site::Site;
use super::use_helm;
use crate::support::*;

const SHOP: &str = r#"
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}, creationTimestamp: null}
    spec:
      tolerations: [{operator: Exists}]
      terminationGracePeriodSeconds: 1
      containers:
      - name: web
        image: 198.18.1.1:8443/lab/web:1
        resources: {requests: {cpu: 0.01, memory: 1024Ki}}
---
{apiVersion: example.com/v1, kind: Toy, metadata: {name: ball}, spec: {size: 1}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: toys.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Toy, plural: toys}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {login: hunter2, spare: "a\Nb"}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs, namespace: default}, data: {ours: "a\Nb"}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
"#;
const MOVER: &str = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: mover, namespace: default}}\n";
const SHARED: &str =
    "---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: shared, namespace: default}}\n";

struct Bench {
    env: TestEnv,
    hosts: Hosts,
}

impl Bench {
    /// The pod network is a chart, so the node is ready only once that is installed.
    fn new() -> Self {
        let (hosts, env) = (Hosts::up(1), TestEnv::new());
        env.set_deadline(Duration::from_secs(900));
        use_helm(&env, 4);
        env.write("network/Chart.yaml", "apiVersion: v2\nname: network\nversion: 1.0.0\n");
        env.write("network/templates/cni.yaml", std::fs::read_to_string(hosts.cni_path()).unwrap());
        let (address, user, key) = (hosts.address(1), hosts.user(), hosts.key_path());
        let (images, packages) = (hosts.image_repository(), hosts.package_repository());
        env.config(format!(
            r#"
            resource "kubeadm_cluster" "main" {{
              name               = "demo"
              version            = "1.33.4"
              endpoint           = "{address}:6443"
              pod_subnet         = "198.18.128.0/18"
              service_subnet     = "198.18.192.0/20"
              image_repository   = "{images}"
              package_repository = "{packages}"
            }}
            resource "kubeadm_node" "only" {{
              cluster_id = kubeadm_cluster.main.id
              role       = "control_plane"
              name       = "host1"
              ssh        = {{ host = "{address}", user = "{user}", private_key_file = "{key}" }}
            }}
            resource "helm_release" "network" {{
              cluster_id = kubeadm_cluster.main.id
              name       = "network"
              namespace  = "kube-system"
              chart      = "./network"
            }}
            "#
        ));
        Self { env, hosts }
    }

    #[track_caller]
    fn kubectl(&self, arguments: &str) -> String {
        self.hosts.exec(1, &format!("kubectl --kubeconfig /etc/kubernetes/admin.conf {arguments}"))
    }

    fn has(&self, object: &str) -> bool {
        !self.kubectl(&format!("get --ignore-not-found -o name {object}")).is_empty()
    }

    fn uid(&self, object: &str) -> String {
        self.kubectl(&format!("get {object} -o jsonpath={{.metadata.uid}}"))
    }

    /// Writes `NAME.kp`.
    fn declare(&self, kind: &str, name: &str, attributes: &str) {
        let block = format!(
            "resource \"{kind}\" \"{name}\" {{\ncluster_id = kubeadm_cluster.main.id\n{attributes}\n}}\n"
        );
        self.env.write(format!("{name}.kp"), block);
    }

    fn manifest(&self, name: &str, yaml: &str, attributes: &str) {
        self.env.write(format!("{name}.yaml"), yaml);
        self.declare("kubernetes_manifest", name, &format!("content = file(\"{name}.yaml\")\n{attributes}"));
    }

    fn kill_apply_when(&self, what: &str, condition: impl Fn() -> bool) {
        let mut apply = self.env.spawn(&["apply", "--auto-approve"]);
        apply.wait_until(what, |_| condition());
        assert_eq!(apply.kill().status, None, "it had ended by itself");
    }
}

#[test]
#[ignore = "needs the lab"]
fn manifests_and_charts_on_a_real_cluster() {
    let bench = Bench::new();
    bench.manifest("other", SHARED, "");
    bench.env.apply();
    assert!(bench.has("serviceaccount/shared"));
    objects_are_applied_and_drift_is_repaired(&bench);
    only_our_own_objects_are_deleted(&bench);
    an_apply_that_is_cut_short_loses_nothing(&bench);
    releases_are_upgraded_repaired_and_imported(&bench);

    bench.hosts.exec(1, "mv /etc/kubernetes/manifests/kube-apiserver.yaml /root");
    eventually("the API to stop", || !bench.hosts.try_exec(1, "</dev/tcp/127.0.0.1/6443").status.success());
    bench.env.plan().never_says("deleted outside").says("taken to be as recorded");
    bench.env.destroy();
}

fn objects_are_applied_and_drift_is_repaired(bench: &Bench) {
    let env = &bench.env;
    bench.kubectl("create configmap theirs --from-literal=theirs=1");
    bench.manifest("shop", &[SHOP, MOVER, SHARED].concat(), "namespace = \"shop\"");
    env.apply().never_says("hunter2");
    assert_eq!(bench.kubectl("-n shop get deployment web -o jsonpath={.status.availableReplicas}"), "1");
    assert_eq!(bench.kubectl("get configmap theirs -o jsonpath={.data.ours}"), "a\u{85}b");

    bench.kubectl("-n shop label deployment web team=theirs");
    bench.kubectl("-n shop patch deployment web -p '{\"spec\": {\"minReadySeconds\": 1}}'");
    env.plan().has_no_changes();

    bench.kubectl("-n shop scale deployment web --replicas=0");
    bench.kubectl("-n shop patch secret db -p '{\"stringData\": {\"login\": \"hunter3\"}}'");
    bench.kubectl("-n shop delete toy ball");
    let plan = env.plan();
    plan.has_changes().says("replicas: 0").says("Secret db: login").says("Toy.example.com ball");
    plan.never_says("hunter").never_says("aHVudGVy").never_says("10m").never_says("minReadySeconds");
    env.edit("shop.yaml", ", spare: \"a\\Nb\"", "");
    env.edit("shop.kp", "namespace =", "ignore_fields = [\"spec.replicas\"]\nnamespace =");
    env.apply();
    assert_eq!(bench.kubectl("-n shop get secret db -o jsonpath={.data}"), r#"{"login":"aHVudGVyMg=="}"#);
    assert_eq!(
        bench.kubectl("-n shop get deployment web -o jsonpath={.spec.replicas}{.metadata.labels.team}"),
        "0theirs"
    );
    assert!(bench.has("-n shop toy/ball"));
}

fn only_our_own_objects_are_deleted(bench: &Bench) {
    let env = &bench.env;
    let mover = bench.uid("configmap/mover");
    env.edit("shop.yaml", MOVER, "");
    env.write("other.yaml", [SHARED, MOVER].concat());
    env.apply();
    assert_eq!(bench.uid("configmap/mover"), mover);

    env.remove("shop.kp");
    env.apply_with(&["--allow-delete=kubernetes_manifest.shop"]);
    assert!(!bench.has("namespace/shop") && !bench.has("crd/toys.example.com"));
    assert!(bench.has("configmap/theirs") && bench.has("serviceaccount/shared"));
    env.write("other.yaml", MOVER);
    env.apply();
    assert!(!bench.has("serviceaccount/shared"));
}

fn an_apply_that_is_cut_short_loses_nothing(bench: &Bench) {
    let env = &bench.env;
    let map = |name: &str| format!("---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}\n");
    let stuck = "---\n{apiVersion: v1, kind: Pod, metadata: {name: stuck}, \
                 spec: {nodeSelector: {no-such: node}, containers: [{name: a, image: '198.18.1.1:8443/lab/web:1'}]}}\n";
    bench.manifest("cut", &(map("first") + stuck), "");
    bench.kill_apply_when("the create to wait", || bench.has("pod/stuck"));
    let first = bench.uid("configmap/first");

    bench.manifest("cut", &(map("first") + &map("second") + stuck), "timeouts { update = \"10s\" }");
    env.try_apply().fails().says("waiting for Pod default/stuck").says("Unschedulable");
    bench.manifest("cut", &map("first"), "");
    env.apply().says("may have made ConfigMap default/second");
    assert!(!bench.has("pod/stuck") && !bench.has("configmap/second"));
    assert_eq!(bench.uid("configmap/first"), first);

    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: a, labels: {a: '!hunter2'}}, stringData: {a: hunter2}}";
    env.write("cut.yaml", secret);
    env.run(&["apply", "--auto-approve"])
        .fails()
        .says("cannot apply Secret default/a")
        .says("\"!(sensitive)\"");
    env.remove("cut.kp");
    env.apply();
    assert!(!bench.has("configmap/first"));
}

fn releases_are_upgraded_repaired_and_imported(bench: &Bench) {
    let (env, site) = (&bench.env, Site::start());
    site.publish("1.0.0", "");
    site.publish("2.0.0", "");
    let declare = |version: &str, text: &str| {
        let attributes = format!(
            "name = \"hello\"\nnamespace = \"greetings\"\ncreate_namespace = true\nrepository = \"http://{}\"\n\
             chart = \"greeter\"\nversion = \"{version}\"\nvalues = {{ text = {text}, spare = null, size = 1.50 }}",
            site.address
        );
        bench.declare("helm_release", "hello", &attributes);
    };
    let greeting = || bench.kubectl("-n greetings get configmap hello -o jsonpath={.data.says}");
    declare("1.0.0", "sensitive(\"hunter2: [\")");
    env.apply().never_says("hunter2");
    assert_eq!(greeting(), "1.0.0 hunter2: [");

    use_helm(env, 3);
    declare("2.0.0", "\"new\"");
    env.apply().never_says("hunter2");
    assert_eq!(greeting(), "2.0.0 new");

    // The newest record, as another version and other values, and as a killed helm leaves it.
    let rewrite = |edits: &str| {
        let secret = "$(kubectl -n greetings get secret -l status=deployed -o name)";
        bench.hosts.exec(1, &format!(
            r#"export KUBECONFIG=/etc/kubernetes/admin.conf; secret={secret}
            data=$(kubectl -n greetings get $secret -o jsonpath={{.data.release}} | base64 -d | base64 -d | gunzip |
              sed '{edits}' | gzip | base64 -w0 | base64 -w0)
            kubectl -n greetings patch $secret -p '{{"data": {{"release": "'$data'"}}}}'"#
        ));
    };
    for major in [3, 4] {
        use_helm(env, major);
        rewrite(
            r#"s/"status":"deployed"/"status":"pending-upgrade"/; s/"text":"new"/"text":"old"/; s/"version":"2.0.0"/"version":"1.5.0"/"#,
        );
        env.apply()
            .says(r#""pending-upgrade" -> "deployed""#)
            .says(r#""old" -> "new""#)
            .says(r#""1.5.0" -> "2.0.0""#);
    }

    env.run(&["state", "rm", "helm_release.hello"]).succeeds();
    env.try_apply().fails().says("the release greetings/hello exists already");
    env.write("import.kp", "import {\nto = helm_release.hello\nid = \"greetings/hello\"\n}\n");
    let revisions = bench.kubectl("-n greetings get secrets -o name");
    env.apply();
    assert_eq!(bench.kubectl("-n greetings get secrets -o name"), revisions);
    env.remove("import.kp");
    env.remove("hello.kp");
    env.apply();
    assert!(!bench.has("-n greetings configmap/hello") && !bench.has("-n greetings secrets"));
}
