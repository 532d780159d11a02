import { serversForFile } from "../../tools/stack/index.ts";
import { testSourceRows } from "../origin/source-rows.ts";
import { describeShape } from "./behaviour.ts";

const servers = await serversForFile("single", { mysqlEngine: "mariadb", redisEngine: "valkey" });

describeShape("MariaDB with Valkey", servers, { origins: 2, config: { redis: { timeout: "5s" } } });
testSourceRows(servers, { hasJsonType: false });
