# In this folder, after pushing both images and naming them below:
#   ./make-secrets && kubectl create secret generic pointsman --from-env-file .env && kubectl apply -k .
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [kubernetes/learner.yaml, kubernetes/gateway.yaml]

images:
  - {name: pointsman-learner, newName: pointsman-learner, newTag: latest}
  - {name: pointsman-gateway, newName: pointsman-gateway, newTag: latest}

configMapGenerator:
  - {name: pointsman-gateway, files: [litellm.yaml]}
