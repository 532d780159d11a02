// The topics run as one file, so that they share the servers and the browser of button/rig.ts.

import "./button/serving.ts";
import "./button/clicks.ts";
import "./button/refusals.ts";
import "./button/tokens.ts";
import "./button/routes.ts";
import "./button/refreshes.ts";
import "./button/looks.ts";
import "./button/reactions.ts";
import "./button/adoption.ts";
import "./button/examples.ts";
import "./button/firefox.ts";
