// Lets Vue's tools check <seawall-like> in templates. Copy it with seawall.d.ts.

import type { DefineComponent } from "vue";
import type { SeawallChange, SeawallError, SeawallLikeAttributes } from "./seawall.d.ts";

interface Events {
  onSeawallChange?: (event: CustomEvent<SeawallChange>) => void;
  onSeawallError?: (event: CustomEvent<SeawallError>) => void;
}

declare module "vue" {
  interface GlobalComponents {
    "seawall-like": DefineComponent<SeawallLikeAttributes & Events>;
  }
}
