{{/* Any value as a CEL expression. Without dyn, the items of a literal must have one type. */}}
{{- define "cubind.cel" -}}
{{- if kindIs "map" . -}}
dyn({ {{- range $name, $value := . }}{{ toJson $name }}: {{ include "cubind.cel" $value }}, {{ end -}} })
{{- else if kindIs "slice" . -}}
dyn([{{ range . }}{{ include "cubind.cel" . }}, {{ end }}])
{{- else -}}
dyn({{ toJson . }})
{{- end -}}
{{- end }}

{{/* Takes an object in CEL, its path in CEL, the name of a list, and items. Appends the items. */}}
{{- define "cubind.append" -}}
JSONPatch{op: 'add', path: {{ index . 1 }} + '/{{ index . 2 }}', value: dyn({{ first . }}.?{{ index . 2 }}.orValue([])) + [
{{- range last . }}
  {{ include "cubind.cel" . }},
{{- end }}
]}
{{- end }}

{{/* What a labelled pod gains. deploy/kustomize has the same. */}}
{{- define "cubind.additions" -}}
initContainers:
  - name: cubind-install
    {{- include "cubind.container" . | nindent 4 }}
    command: [cp, -R, /opt/cubind/bin, /opt/cubind/lib, /opt/cubind-pod/]
    {{- include "cubind.initResources" . | nindent 4 }}
    volumeMounts:
      - {name: cubind-programs, mountPath: /opt/cubind-pod}
  {{- include "cubind.importBundle" . | nindent 2 }}
volumes:
  - {name: cubind-programs, emptyDir: {}}
  - {name: cubind-state, emptyDir: {}}
  # Without its Secret, a pod still starts, and compiles for itself.
  - name: cubind-settings
    projected:
      sources:
        - secret: {name: {{ include "cubind.name" . }}-pod, optional: true}
        {{- with .Values.filesSecret }}
        - secret: {name: {{ quote . }}, optional: true}
        {{- end }}
  {{- include "cubind.bundleVolume" . | nindent 2 }}
env:
  - {name: LD_AUDIT, value: /opt/cubind-pod/lib/libcubind-inject.so}
  - {name: CUBIND_STATE_DIR, value: /var/cache/cubind-pod}
  - {name: CUBIND_CONFIG, value: /etc/cubind-pod/config}
volumeMounts:
  - {name: cubind-programs, mountPath: /opt/cubind-pod, readOnly: true}
  - {name: cubind-state, mountPath: /var/cache/cubind-pod}
  - {name: cubind-settings, mountPath: /etc/cubind-pod, readOnly: true}
  {{- include "cubind.bundleMount" . | nindent 2 }}
{{- end }}

{{- if and (eq (include "cubind.mode" .) "pod") .Values.pod.policy }}
{{- $group := "admissionregistration.k8s.io" }}
{{- $version := semverCompare ">=1.36.0-0" .Capabilities.KubeVersion.Version | ternary "v1" "v1beta1" }}
{{- $api := printf "%s/%s" $group $version }}
{{- /* A real cluster has the kind Pod, and `helm template` has none. */}}
{{- if and (.Capabilities.APIVersions.Has "v1/Pod") (not (.Capabilities.APIVersions.Has (printf "%s/MutatingAdmissionPolicy" $api))) }}
{{- fail "this cluster has no MutatingAdmissionPolicy, which is on from Kubernetes 1.36; set pod.policy=false, and use the component in deploy/kustomize" }}
{{- end }}
{{- $name := printf "%s.%s" (include "cubind.name" .) .Release.Namespace }}
{{- $more := include "cubind.additions" . | fromYaml }}
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "cubind.labels" (list . "policy") | nindent 4 }}
spec:
  # A pod that cannot be changed starts as it is.
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    objectSelector:
      matchLabels: {cubind: enabled}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ include "cubind.namespaces" . }}}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    - name: has-no-cubind-yet
      expression: "!object.spec.?volumes.orValue([]).exists(one, one.name == 'cubind-programs')"
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: |
          [
            {{- include "cubind.append" (list "object.spec" "'/spec'" "initContainers" $more.initContainers) | nindent 12 }},
            {{- include "cubind.append" (list "object.spec" "'/spec'" "volumes" $more.volumes) | nindent 12 }},
            {{- with .Values.imagePullSecrets }}
            {{- include "cubind.append" (list "object.spec" "'/spec'" "imagePullSecrets" .) | nindent 12 }},
            {{- end }}
          ]
          {{- range $place, $_ := $more.initContainers }}
          // The first container's cores and memory add nothing to what the pod asks for, and suit
          // its namespace's limits and quotas.
          + [JSONPatch{op: 'add',
            path: '/spec/initContainers/' + string(object.spec.?initContainers.orValue([]).size() + {{ $place }}) + '/resources',
            value: {
              {{- range list "requests" "limits" }}
              '{{ . }}': dyn(object.spec.containers[0]).?resources.?{{ . }}.orValue({}).transformMap(
                name, amount, name in ['cpu', 'memory', 'ephemeral-storage'], amount),
              {{- end }}
            }}]
          {{- end }}
          {{- range $list := list "env" "volumeMounts" }}
          // A container that has an auditing library or cubind's settings of its own is left alone.
          + object.spec.containers.transformList(index, container,
            !container.?env.orValue([]).exists(one, one.name in ['LD_AUDIT', 'CUBIND_ADDRESS', 'CUBIND_CONFIG', 'CUBIND_STATE_DIR']),
            {{- include "cubind.append" (list "container" "'/spec/containers/' + string(index)" $list (get $more $list)) | nindent 12 }})
          {{- end }}
---
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "cubind.labels" (list . "policy") | nindent 4 }}
spec:
  policyName: {{ $name }}
---
apiVersion: {{ $group }}/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "cubind.labels" (list . "policy") | nindent 4 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    objectSelector:
      matchLabels: {cubind: enabled}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  validations:
    - expression: "object.spec.?volumes.orValue([]).exists(one, one.name == 'cubind-programs')"
      message: the label cubind=enabled does nothing here; add this namespace to the chart's pod.namespaces
---
# It only warns.
apiVersion: {{ $group }}/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "cubind.labels" (list . "policy") | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Warn]
{{- end }}
