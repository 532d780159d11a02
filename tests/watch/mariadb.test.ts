import { serversForFile } from "../../tools/stack/index.ts";
import { testChanges } from "./changes.ts";
import { testOutages } from "./outages.ts";

const servers = await serversForFile("single", { mysqlEngine: "mariadb" });

testChanges(servers, "mariadb");
testOutages(servers, "mariadb");
