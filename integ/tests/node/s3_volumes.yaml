# In place of AWS's S3 driver: a volume of a bucket's prefix becomes a folder of the node.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: s3-volumes}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [persistentvolumes]
  matchConditions:
    - {name: csi, expression: has(object.spec.csi)}
  variables:
    - name: prefix
      expression: object.spec.mountOptions.filter(o, o.startsWith("prefix "))[0].substring(7)
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >
          [
            JSONPatch{op: "remove", path: "/spec/csi"},
            JSONPatch{op: "remove", path: "/spec/mountOptions"},
            JSONPatch{op: "add", path: "/spec/hostPath", value: {"path": "/run/s3/" + variables.prefix}}
          ]
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: s3-volumes}
spec: {policyName: s3-volumes}
