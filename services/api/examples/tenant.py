"""Gives hosts to a tenant: puts their ports in a partition, and shows the keys that they then hold.

docs/api.md says how to generate the package `weft.v1` that this imports.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import grpc
from weft.v1 import fabric_pb2, fabric_pb2_grpc, partition_pb2, partition_pb2_grpc


def connect(server: str, authority: Path | None, token_file: Path | None) -> grpc.Channel:
    if authority is None:
        return grpc.insecure_channel(server)
    credentials = grpc.ssl_channel_credentials(authority.read_bytes())
    if token_file is not None:
        token = grpc.access_token_call_credentials(token_file.read_text().strip())
        credentials = grpc.composite_channel_credentials(credentials, token)
    return grpc.secure_channel(server, credentials)


def give(channel: grpc.Channel, pkey: str, hosts: list[str]) -> Iterator[str]:
    fabric = fabric_pb2_grpc.FabricServiceStub(channel)

    def port(host: str) -> fabric_pb2.Port:
        reply: fabric_pb2.GetPortResponse = fabric.GetPort(fabric_pb2.GetPortRequest(name=host))
        return reply.port

    # The call can be repeated, so it is safe to try again after UNAVAILABLE.
    request = partition_pb2.AddMembersRequest(
        name=f"partitions/{pkey}",
        members=[partition_pb2.PartitionMember(port=port(host).guid) for host in hosts],
        create_as=partition_pb2.Partition(ipoib=True),
        wait=True,
    )
    partition_pb2_grpc.PartitionServiceStub(channel).AddMembers(request, timeout=60)
    for host in hosts:
        yield f"{host}: {' '.join(port(host).pkeys)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", default="127.0.0.1:7471", metavar="HOST:PORT")
    parser.add_argument("--tls-ca", type=Path, metavar="FILE")
    parser.add_argument("--token-file", type=Path, metavar="FILE", help="needs --tls-ca")
    parser.add_argument("pkey", help="such as 0x10")
    parser.add_argument("hosts", nargs="+", help="descriptions, GUIDs or LIDs")
    arguments = parser.parse_args()
    if arguments.token_file and not arguments.tls_ca:
        parser.error("--token-file needs --tls-ca")
    try:
        with connect(arguments.server, arguments.tls_ca, arguments.token_file) as channel:
            print(*give(channel, arguments.pkey, arguments.hosts), sep="\n")
    except grpc.RpcError as error:
        sys.exit(f"{error.code().name}: {error.details()}")


if __name__ == "__main__":
    main()
