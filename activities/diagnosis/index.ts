export const diagnosisActivities = {};
