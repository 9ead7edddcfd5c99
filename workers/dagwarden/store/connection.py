"""Reaching Redis, for us and for Celery."""

from __future__ import annotations

import ssl
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import quote

from redis import Redis, RedisError, ResponseError
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry

from dagwarden.errors import StoreError

__all__ = ["Address", "Client", "RedisError", "ResponseError", "connect", "explain"]

# redis-py types each reply as "this, or an awaitable of it", which no caller can use.
Client = Any


@dataclass(frozen=True)
class Address:
    """A `redis_url`, taken apart. Printing it shows no secret."""

    path: str
    host: str
    port: int
    database: int
    user: str
    password: str = field(repr=False)
    tls: bool
    ca_file: str
    certificate_file: str
    key_file: str
    verify: bool

    @classmethod
    def parse(cls, url: str) -> Self:
        parts: dict[str, Any] = parse_url(url)  # type: ignore[no-untyped-call]
        return cls(
            path=parts.get("path", ""),
            host=parts.get("host", ""),
            port=parts.get("port", 6379),
            database=parts.get("db", 0),
            user=parts.get("username", ""),
            password=parts.get("password", ""),
            tls=url.startswith("rediss:"),
            ca_file=parts.get("ssl_ca_certs", ""),
            certificate_file=parts.get("ssl_certfile", ""),
            key_file=parts.get("ssl_keyfile", ""),
            verify=parts.get("ssl_cert_reqs") != "none",
        )

    def __str__(self) -> str:
        return self.path or (f"[{self.host}]" if ":" in self.host else self.host) + f":{self.port}"

    @property
    def broker_url(self) -> str:
        login = f"{quote(self.user, '')}:{quote(self.password, '')}@" if self.password else ""
        if self.path:
            return f"redis+socket://{login}{self.path}?virtual_host={self.database}"
        return f"redis://{login}{self}/{self.database}"

    @property
    def tls_options(self) -> dict[str, Any]:
        if not self.tls:
            return {}
        return {
            "ssl_cert_reqs": ssl.CERT_REQUIRED if self.verify else ssl.CERT_NONE,
            "ssl_check_hostname": self.verify,
            "ssl_ca_certs": self.ca_file or None,
            "ssl_certfile": self.certificate_file or None,
            "ssl_keyfile": self.key_file or None,
        }


def connect(url: str, seconds: float = 5.0) -> Client:
    """A client that never repeats a command: each caller knows what is safe to send again."""
    address = Address.parse(url)
    return Redis(
        unix_socket_path=address.path or None,
        host=address.host,
        port=address.port,
        db=address.database,
        username=address.user or None,
        password=address.password or None,
        ssl=address.tls,
        **address.tls_options,
        protocol=2,
        decode_responses=True,
        encoding_errors="replace",
        socket_timeout=seconds,
        socket_connect_timeout=seconds,
        retry=Retry(NoBackoff(), 0),
    )


def explain(error: RedisError, url: str) -> StoreError:
    return StoreError(
        f"Redis did not answer as it should ({str(error).rstrip('.')}).",
        "Check redis_url if you set it, and run: dagwarden doctor",
        str(Address.parse(url)),
    )
