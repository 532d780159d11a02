// React 19 or later. The page loads /v1/button.js once, with a <script> tag.

import { type HTMLAttributes, type ReactElement, useState } from "react";
import type { SeawallChange, SeawallError, SeawallLikeAttributes } from "./seawall.d.ts";

interface Events {
  "onseawall-change"?: (event: CustomEvent<SeawallChange>) => void;
  "onseawall-error"?: (event: CustomEvent<SeawallError>) => void;
}

declare module "react" {
  namespace JSX {
    interface IntrinsicElements {
      "seawall-like": HTMLAttributes<HTMLElement> & SeawallLikeAttributes & Events;
    }
  }
}

export default function Like({ post, token }: { post: string; token?: string }): ReactElement {
  const [thanked, setThanked] = useState<string>();
  return (
    <p>
      <seawall-like
        ns="posts"
        subject={post}
        token={token}
        onseawall-change={({ detail }) => setThanked(detail.liked ? detail.subject : undefined)}
      />
      {thanked === post && "Thank you!"}
    </p>
  );
}
