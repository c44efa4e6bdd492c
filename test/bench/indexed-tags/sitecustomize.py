"""Makes moto find one resource's tags by its id.

moto reads every tag in the account to find them, so one search by tag takes the square of the number of instances.
"""
from types import SimpleNamespace

from moto.ec2.models.core import TaggedEC2Resource
from moto.ec2.models.tags import TagBackend


def get_tags(resource):
    own = {resource.id: resource.ec2_backend.tags.get(resource.id, {})}
    return TagBackend.describe_tags(SimpleNamespace(tags=own))


TaggedEC2Resource.get_tags = get_tags
