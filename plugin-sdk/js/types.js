// Types that give both a JSON Schema and, to an editor, the type of the value.

/**
 * @template T
 * @typedef {{ schema: object, optional?: boolean, value?: T }} Type
 */
/** @typedef {Record<string, Type<any>>} Fields */
/**
 * @template {Fields} F
 * @typedef {{ [K in keyof F as F[K] extends { optional: true } ? never : K]: Required<F[K]>["value"] }
 *   & { [K in keyof F as F[K] extends { optional: true } ? K : never]?: F[K]["value"] }} Values
 */

/** @type {(schema: object, description?: string) => Type<any>} */
const described = (schema, description) => ({ schema: { ...schema, description } });

/** @type {(description?: string) => Type<string>} */
export const string = (description) => described({ type: "string" }, description);

/** @type {(description?: string) => Type<number>} */
export const number = (description) => described({ type: "number" }, description);

/**
 * Within the range that JavaScript holds exactly.
 *
 * @type {(description?: string) => Type<number>}
 */
export const integer = (description) =>
  described({ type: "integer", minimum: Number.MIN_SAFE_INTEGER, maximum: Number.MAX_SAFE_INTEGER }, description);

/** @type {(description?: string) => Type<boolean>} */
export const boolean = (description) => described({ type: "boolean" }, description);

/** @type {(description?: string) => Type<any>} */
export const any = (description) => described({}, description);

/** @type {<const T extends string>(names: T[], description?: string) => Type<T>} */
export const choice = (names, description) => described({ type: "string", enum: names }, description);

/** @type {<T>(item: Type<T>, description?: string) => Type<T[]>} */
export const array = (item, description) => described({ type: "array", items: item.schema }, description);

/** @type {<T>(type: Type<T>) => Type<T> & { optional: true }} */
export const optional = (type) => ({ ...type, optional: true });

/** @type {<F extends Fields>(fields: F, description?: string) => Type<Values<F>>} */
export const object = (fields, description) => {
  const properties = Object.fromEntries(Object.entries(fields).map(([name, type]) => [name, type.schema]));
  const required = Object.keys(fields).filter((name) => !fields[name].optional);
  return described({ type: "object", properties, required, additionalProperties: false }, description);
};
