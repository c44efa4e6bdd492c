import { isGrpcServiceError } from '@temporalio/client';

const STATUS = { INVALID_ARGUMENT: 3, NOT_FOUND: 5, PERMISSION_DENIED: 7, UNAUTHENTICATED: 16 };

export function hasStatus(error: unknown, ...names: (keyof typeof STATUS)[]): boolean {
  return isGrpcServiceError(error) && names.map((name) => STATUS[name]).includes(error.code);
}
