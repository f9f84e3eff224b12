"""The IAM permissions that a definition needs. `required.required_permissions` is the way in."""
