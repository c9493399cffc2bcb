// What `data.rs` writes into the page.

export interface Data {
  headline: string;
  replay: string;
  plan: string;
  totals: string;
  nodes: { id: number; broker: boolean; controller: boolean }[];
  partitions: { name: string; metadata: boolean }[];
  texts: string[];
  kinds: Kind[];
  changes: Change[];
  /** Indexes into the tables above, with -1 for none. */
  events: [micros: number, node: number, partition: number, kind: number, text: number, change: number][];
}

export type Kind =
  | "violation" | "stage" | "fault" | "process" | "quorum" | "fencing" | "leadership" | "truncation" | "warning"
  | "replication" | "answer" | "metadata" | "log" | "probe";

export type Life = "up" | "stopping" | "paused" | "down";
export type Standing = "unfenced" | "fenced" | "shutting down" | "unregistered";

export interface Seat {
  role: "unattached" | "follower" | "prospective" | "candidate" | "leader" | "resigned";
  epoch: number;
  leader: number | null;
}

export interface Assignment {
  leader: number | null;
  epoch: number;
  replicas: number[];
  isr: number[];
  elr: number[];
  minIsr: number;
}

export interface Role {
  leads: boolean;
  epoch: number;
}

export interface Offsets {
  end: number;
  highWatermark: number;
}

export type Change =
  | { of: "process"; state: Life | "resumed" }
  | { of: "fault"; id: number; lasts: boolean }
  | { of: "faultOver"; id: number }
  | ({ of: "quorum" } & Seat)
  | { of: "control"; active: boolean }
  | { of: "applied"; offset: number }
  | { of: "voters"; voters: number[] }
  | { of: "standing"; state: Standing }
  | ({ of: "assignment" } & Assignment)
  | { of: "deletion" }
  | ({ of: "replica"; role: Role | null; isCut: boolean } & Offsets)
  | { of: "answer"; isAck: boolean }
  | { of: "loss" }
  | { of: "stage" }
  | { of: "violation"; invariant: string; detail: string };
