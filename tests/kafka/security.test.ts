// TLS and SASL, against a broker that demands them.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import {
  type Config,
  eventually,
  fresh,
  HOST,
  run,
  scratchPlace,
  startServers,
  startSite,
} from "../../tools/stack/index.ts";
import { Ledger, PATIENCE_MS, startKafkaSite, users } from "./rig.ts";

const { folder } = scratchPlace();
const password = fresh();

/** A self-signed certificate for the loopback address, and its key. */
async function certify(name: string) {
  const [cert_file, key_file] = ["pem", "key"].map((ending) => join(folder, `${name}.${ending}`));
  const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc", "-keyout", key_file];
  const names = ["-subj", `/CN=${name}`, "-addext", `subjectAltName=IP:${HOST}`];
  await run(["openssl", "req", "-x509", "-days", "1", ...key, ...names, "-out", cert_file]);
  return { cert_file, key_file };
}

const [broker, origin] = [await certify("broker"), await certify("origin")];
const keystore = join(folder, "keystore.pem");
writeFileSync(keystore, readFileSync(broker.key_file, "utf8") + readFileSync(broker.cert_file, "utf8"));

const MODULES = "org.apache.kafka.common.security";
const servers = await startServers({
  kafka: {
    listeners: { MUTUAL: "SSL", LOGIN: "SASL_SSL" },
    settings: {
      "ssl.keystore.type": "PEM",
      "ssl.keystore.location": keystore,
      "ssl.truststore.type": "PEM",
      "ssl.truststore.location": origin.cert_file,
      "listener.name.mutual.ssl.client.auth": "required",
      "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
      "listener.name.login.plain.sasl.jaas.config": `${MODULES}.plain.PlainLoginModule required user_app="${password}";`,
      "listener.name.login.scram-sha-256.sasl.jaas.config": `${MODULES}.scram.ScramLoginModule required;`,
      "listener.name.login.scram-sha-512.sasl.jaas.config": `${MODULES}.scram.ScramLoginModule required;`,
    },
    formatFlags: [256, 512].flatMap((bits) => ["--add-scram", `SCRAM-SHA-${bits}=[name=app,password=${password}]`]),
  },
});
after(() => servers.stop());

const listener = (name: string) => ({ brokers: [`${HOST}:${servers.kafka!.ports[name]}`], ca_file: broker.cert_file });
const login = (mechanism: string, secret = password) => ({
  ...listener("LOGIN"),
  sasl: { mechanism, username: "app", password: secret },
});

const ACCEPTED: Record<string, Config> = {
  "a client certificate": { ...listener("MUTUAL"), ...origin },
  "SASL PLAIN": login("PLAIN"),
  "SASL SCRAM-SHA-256": login("SCRAM-SHA-256"),
  "SASL SCRAM-SHA-512": login("SCRAM-SHA-512"),
};

for (const [name, kafka] of Object.entries(ACCEPTED)) {
  test(`likes pass through Kafka over TLS with ${name}`, async (t) => {
    const site = await startKafkaSite(t, servers, { config: { kafka: { ...kafka, partitions: 2 } } });
    const ledger = new Ledger(site);
    const consumed = () => site.client.metric("seawall_kafka_consumed_total");
    await ledger.during(() => eventually(async () => (await consumed()) > 0, PATIENCE_MS));
    await ledger.check();
  });
}

const REFUSED: Record<string, [Config, RegExp]> = {
  "a wrong password": [login("SCRAM-SHA-512", `${password}-not`), /Authentication failed/],
  "a broker that no trusted root vouches for": [
    { ...login("PLAIN"), ca_file: undefined, tls: true },
    /certificate verify failed/,
  ],
};

for (const [name, [kafka, cause]] of Object.entries(REFUSED)) {
  test(`${name} is named in the log, and likes go to MySQL`, async (t) => {
    const site = await startSite(servers, { config: { kafka, log: { level: "debug" } } });
    t.after(() => site.stop());
    const log = () => site.origins[0].log();
    await eventually(() => assert.match(log(), RegExp(`"WARN".*Kafka is down.*${cause.source}`)));
    const ledger = new Ledger(site);
    await ledger.like("post", users(10));
    await eventually(() => ledger.checkDatabase());
    assert.equal((await site.client.status()).kafka?.up, false);
    assert.ok(!log().includes(password));
  });
}

test("a file that holds no certificate stops the start", async () => {
  const site = await startSite(servers, { origins: 0 });
  const broken = await site.addOrigin({ config: { kafka: { ca_file: broker.key_file } } });
  const { status: code, stderr } = await broken.cli("consume");
  assert.equal(code, 1);
  assert.match(stderr, /seawall: kafka: .*ssl\.ca\.location/);
});
