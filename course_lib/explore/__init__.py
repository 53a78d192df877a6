"""The widgets: a shared base, then one module a lesson."""
