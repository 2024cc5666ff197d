# For a cluster without MutatingAdmissionPolicy. It does to each Deployment, StatefulSet, DaemonSet
# and Job with the label cubind=enabled what the chart's policy does to a pod. Install the chart as
# `cubind` with pod.policy=false, for the keys and the shared cache, and add to your kustomization:
#
#   components: [PATH/TO/deploy/kustomize]
#   images: [{name: cubind, newName: REPOSITORY}]
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources: [container.yaml]

patches:
  - target: &workloads {kind: Deployment|StatefulSet|DaemonSet|Job, labelSelector: cubind=enabled}
    path: pod.yaml

# A patch must name each container, and a replacement need not. A target's name is a regular
# expression. It must also match itself, here by `~`, or Kustomize adds items without end.
replacements:
  - source: {kind: CubindContainer, fieldPath: "spec.env.[name=LD_AUDIT]"}
    targets:
      - select: *workloads
        fieldPaths: ["spec.template.spec.containers.*.env.[name=^LD_AUDIT$|~]"]
        options: {create: true}
  - source: {kind: CubindContainer, fieldPath: "spec.env.[name=CUBIND_STATE_DIR]"}
    targets:
      - select: *workloads
        fieldPaths: ["spec.template.spec.containers.*.env.[name=^CUBIND_STATE_DIR$|~]"]
        options: {create: true}
  - source: {kind: CubindContainer, fieldPath: "spec.env.[name=CUBIND_CONFIG]"}
    targets:
      - select: *workloads
        fieldPaths: ["spec.template.spec.containers.*.env.[name=^CUBIND_CONFIG$|~]"]
        options: {create: true}
  - source: {kind: CubindContainer, fieldPath: "spec.volumeMounts.[name=cubind-programs]"}
    targets:
      - select: *workloads
        fieldPaths: ["spec.template.spec.containers.*.volumeMounts.[name=^cubind-programs$|~]"]
        options: {create: true}
  - source: {kind: CubindContainer, fieldPath: "spec.volumeMounts.[name=cubind-state]"}
    targets:
      - select: *workloads
        fieldPaths: ["spec.template.spec.containers.*.volumeMounts.[name=^cubind-state$|~]"]
        options: {create: true}
  - source: {kind: CubindContainer, fieldPath: "spec.volumeMounts.[name=cubind-settings]"}
    targets:
      - select: *workloads
        fieldPaths: ["spec.template.spec.containers.*.volumeMounts.[name=^cubind-settings$|~]"]
        options: {create: true}
