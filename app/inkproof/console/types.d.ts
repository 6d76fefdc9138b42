// Global types of the console. `make lint-console` generates the namespace `Api` from `inkproof.answers`.

type Children = import("preact").ComponentChildren;
type Signal<Value> = import("@preact/signals").Signal<Value>;
type Tone = "success" | "warning" | "error" | "info";

type Params = Record<string, string | number | boolean | string[] | null | undefined>;
type Page<Item> = { items: Item[]; next: string | null; total?: number | null };
type Right = Api.Key["rights"][number];
type Verdict = NonNullable<Api.FinalOutcome["verdict"]>;

/** Left, top, right and bottom, as fractions of a page. */
type Region = [number, number, number, number];
type Point = [number, number];
type SignatureLocation = { page: number; region: Region; rotation?: number | null };
/** A file, or one page or region of it. */
type Upload = { file: File; page?: number; region?: Region };
/** A `data:` URL, an API path, or a loader with its cache key. */
type ImageSource = string | { key: string; load: () => Promise<Blob> };

/** Client-side state of a page that outlives navigation. */
interface Draft {
  /** Whether discarding the draft loses input. */
  isUnsaved(): boolean;
  /** Whether the draft holds a result to show on return. */
  hasResult?(): boolean;
}
