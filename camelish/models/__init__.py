"""The `Model` protocol and its back ends."""

from camelish.models.load import load_model
from camelish.models.prices import Price
from camelish.models.protocol import Model, ModelError, Reply, Request, Usage

__all__ = ["Model", "ModelError", "Price", "Reply", "Request", "Usage", "load_model"]
