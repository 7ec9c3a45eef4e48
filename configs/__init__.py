"""Shipped configs, installed as `certify.configs`."""
