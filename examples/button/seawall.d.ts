// The types of <seawall-like>. Copy this file into your project.

export interface SeawallLikeAttributes {
  ns: string;
  subject?: string;
  token?: string;
  reaction?: string;
  max?: number;
  count?: "short" | "hidden";
  score?: boolean;
  readonly?: boolean;
  label?: string;
  "undo-label"?: string;
  "error-label"?: string;
  "expired-label"?: string;
}

export interface SeawallChange {
  ns: string;
  subject: string;
  liked: boolean;
  /** Null when an outage hides it. */
  count: number | null;
  /** This and the rest are only in a namespace with reactions. */
  reaction?: string;
  amount?: number;
  reactions?: Record<string, number>;
  score?: number;
}

export interface SeawallError extends SeawallChange {
  /** 0 if there was no reply. */
  status: number;
  message: string;
}

declare global {
  interface GlobalEventHandlersEventMap {
    "seawall-change": CustomEvent<SeawallChange>;
    "seawall-error": CustomEvent<SeawallError>;
  }

  interface Window {
    seawallToken?: () => string | undefined | Promise<string | undefined>;
  }
}
